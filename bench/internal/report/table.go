package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// A Table holds rows of Markdown cells. It is not safe for concurrent use.
type Table struct {
	header []string
	rows   [][]string
}

// NewTable returns a table with no rows.
func NewTable(header ...string) *Table { return &Table{header: header} }

// AddRow appends a row.
func (t *Table) AddRow(cells ...string) { t.rows = append(t.rows, cells) }

// Markdown renders the table, or returns "" if it has no rows.
func (t *Table) Markdown() string {
	if len(t.rows) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "| %s |\n|%s\n", strings.Join(t.header, " | "), strings.Repeat("---|", len(t.header)))
	for _, row := range t.rows {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(row, " | "))
	}
	return out.String()
}

// Print writes title and the table to w with aligned columns. It writes nothing if the table has no
// rows.
func (t *Table) Print(w io.Writer, title string) {
	if len(t.rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n# %s\n", title)
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{t.header}, t.rows...) {
		fmt.Fprintln(columns, strings.ReplaceAll(strings.Join(row, "\t"), "`", ""))
	}
	columns.Flush()
}

// ReplaceSection replaces the text of page between the lines <!-- begin name --> and <!-- end name
// --> with content.
func ReplaceSection(page, name, content string) (string, error) {
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->\n"
	before, rest, _ := strings.Cut(page, begin)
	_, after, ok := strings.Cut(rest, end)
	if !ok {
		return page, fmt.Errorf("the page has no begin and end markers for section %q", name)
	}
	return before + begin + "\n" + content + "\n" + end + after, nil
}
