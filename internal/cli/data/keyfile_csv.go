package data

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// otherSeparators are the common CSV separators other than a comma.
const otherSeparators = ";\t|"

var (
	quotedCell = regexp.MustCompile(`"[^"]*"`)
	// separatorLine matches the optional first line that declares the separator in Excel's CSV.
	separatorLine = regexp.MustCompile(`^sep=(.)$`)
)

// A separator is the CSV column separator, or 0 if unset.
type separator rune

func (s *separator) UnmarshalText(text []byte) error {
	name := string(text)
	if name == `\t` || strings.EqualFold(name, "tab") {
		name = "\t"
	}
	char, size := utf8.DecodeRuneInString(name)
	if char == utf8.RuneError || size != len(name) || strings.ContainsRune("\"\r\n", char) {
		return fmt.Errorf("must be \"tab\" or one character other than a quote, not %q", name)
	}
	*s = separator(char)
	return nil
}

// A columnReader extracts one column from the lines of a CSV file, in order.
type columnReader struct {
	column    uint // 1-based; 0 requires a single column
	separator rune // 0 if unspecified, in which case a comma is assumed
	// firstColumnCount is the column count of the first record, or 0 until it is read.
	firstColumnCount int
	// partialRecord buffers the lines of a record that has a line break inside quotes.
	partialRecord strings.Builder
	// commaColumnCount is the column count of the last line that had commas and none of
	// otherSeparators. In a later line with that count, otherSeparators are cell content.
	commaColumnCount int
}

// newColumnReader returns nil if f is not CSV.
func (f keyFile) newColumnReader() *columnReader {
	reader := &columnReader{column: f.Column, separator: rune(f.Separator)}
	switch extension := strings.ToLower(filepath.Ext(f.File)); {
	case f.Exact:
		return nil
	case extension == ".tsv":
		reader.separator = cmp.Or(reader.separator, '\t')
	case extension != ".csv" && f.Column == 0 && f.Separator == 0:
		return nil
	}
	return reader
}

// readLine returns the selected cell of the record that line completes, or "" if the record
// continues. The caller prefixes an error with "key N".
func (r *columnReader) readLine(line string) (string, error) {
	if match := r.matchSeparatorLine(line); match != nil {
		r.separator = cmp.Or(r.separator, []rune(match[1])[0])
		return "", nil
	}
	togglesQuote := strings.Count(line, `"`)%2 == 1
	switch {
	case r.partialRecord.Len() > maxLineBytes:
		return "", r.checkRecordClosed()
	case r.partialRecord.Len() > 0:
		r.partialRecord.WriteString("\n" + line)
		if !togglesQuote {
			return "", nil
		}
		line = r.partialRecord.String()
		r.partialRecord.Reset()
	case togglesQuote:
		r.partialRecord.WriteString(line)
		return "", nil
	}
	return r.extractCell(line)
}

func (r *columnReader) matchSeparatorLine(line string) []string {
	if r.firstColumnCount > 0 || r.partialRecord.Len() > 0 {
		return nil
	}
	return separatorLine.FindStringSubmatch(line)
}

// checkRecordClosed fails if a quote is open. r may be nil.
func (r *columnReader) checkRecordClosed() error {
	if r == nil || r.partialRecord.Len() == 0 {
		return nil
	}
	return fmt.Errorf("is not in a valid CSV record: %.60q has a quote that is not closed; fix that, or give --exact", r.partialRecord.String())
}

func (r *columnReader) extractCell(line string) (string, error) {
	cells, splitErr := r.splitCells(line)
	if err := r.checkSeparator(line, len(cells)); err != nil {
		return "", err
	}
	r.firstColumnCount = cmp.Or(r.firstColumnCount, len(cells))
	switch {
	case splitErr != nil:
		return "", fmt.Errorf("is not in a valid CSV record: %.60q; fix its quotes, check --separator, or give --exact", line)
	case r.column > uint(len(cells)):
		return "", fmt.Errorf("is missing, as %.60q has no column %d; check --column and --separator", line, r.column)
	case r.column == 0 && strings.TrimSpace(strings.Join(cells[1:], "")) != "":
		return "", fmt.Errorf("is ambiguous, as %.60q has several columns; choose one with --column, or give --exact", line)
	case r.firstColumnCount == 1 && strings.TrimSpace(strings.Join(cells[1:], "")) != "":
		return "", fmt.Errorf("is on a line with %d columns, %.60q, but the first line has one; remove any title above the table", len(cells), line)
	}
	cell := cells[max(r.column, 1)-1]
	if strings.Contains(strings.TrimSpace(cell), "\n") {
		return "", fmt.Errorf("has a line break: %.60q; check --column and the quotes", cell)
	}
	return cell, nil
}

// checkSeparator rejects a line that the default comma may have split incorrectly.
func (r *columnReader) checkSeparator(line string, columnCount int) error {
	if r.separator != 0 {
		return nil
	}
	unquoted := line
	if strings.ContainsAny(line, otherSeparators) {
		unquoted = strings.TrimSpace(quotedCell.ReplaceAllString(line, `""`))
	}
	index := strings.IndexAny(unquoted, otherSeparators)
	switch {
	case index < 0 && columnCount > 1:
		r.commaColumnCount = columnCount
	case index >= 0 && (columnCount < 2 || columnCount != r.commaColumnCount):
		return fmt.Errorf("is ambiguous, as %.60q has %[2]q outside quotes; give --separator %[2]q if that separates the columns, or else --separator ','", line, unquoted[index])
	}
	return nil
}

func (r *columnReader) splitCells(line string) ([]string, error) {
	comma := cmp.Or(r.separator, ',')
	if !strings.Contains(line, `"`) {
		return strings.Split(line, string(comma)), nil // saves allocating a reader and its buffer
	}
	row := csv.NewReader(strings.NewReader(line))
	row.Comma, row.TrimLeadingSpace = comma, !unicode.IsSpace(comma)
	return row.Read()
}
