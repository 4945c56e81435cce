package data

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f keyFile) readAllKeys(reader io.Reader) (allKeys []string, err error) {
	err = f.readKeys(reader, func(keys []string) error {
		allKeys = append(allKeys, keys...)
		return nil
	})
	return allKeys, err
}

func TestKeyFileLineEndingsAndWhitespaceAreNormalized(t *testing.T) {
	for name, text := range map[string]string{
		"clean":            "a b\né\n",
		"no final newline": "a b\né",
		"Windows":          "\ufeffa b\r\né\r\n",
		"old Mac":          "a b\ré\r",
		"empty lines":      "\n\r\na b\n \t\né\n\n",
		"padded":           " a b\t\né\u00a0\n",
		"UTF-16":           "\xff\xfea\x00 \x00b\x00\r\x00\n\x00\xe9\x00",
	} {
		keys, err := keyFile{}.readAllKeys(iotest.OneByteReader(strings.NewReader(text)))
		require.NoError(t, err, name)
		assert.Equal(t, []string{"a b", "é"}, keys, name)
	}
	keys, err := keyFile{Exact: true}.readAllKeys(strings.NewReader(" a \r\n\r\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{" a "}, keys)
}

func TestKeyFilesFromSpreadsheets(t *testing.T) {
	csvFile := keyFile{File: "keys.CSV"}
	keys, err := csvFile.readAllKeys(strings.NewReader("\"a, \"\"b\"\"\"\r\n,,\r\nc,\r\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{`a, "b"`, "c"}, keys)

	secondColumn := keyFile{Column: 2, Separator: ';'}
	keys, err = secondColumn.readAllKeys(strings.NewReader("1;a,b\n\n2;\"c;d\";e\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{"a,b", "c;d"}, keys)

	_, err = csvFile.readAllKeys(strings.NewReader("a\nb,c\n"))
	assert.ErrorContains(t, err, `key 2 is ambiguous, as "b,c" has several columns`)
	_, err = csvFile.readAllKeys(strings.NewReader("\"a\nb\"\n"))
	assert.ErrorContains(t, err, "key 1 has a line break")
	_, err = secondColumn.readAllKeys(strings.NewReader("a,b\n"))
	assert.ErrorContains(t, err, "has no column 2")
}

func TestNonTextKeyFilesAreRejected(t *testing.T) {
	for text, expected := range map[string]string{
		"a\x00\n\x00": "key 1 has a NUL byte",
		"a\n" + strings.Repeat("b", 1+maxLineBytes): "key 2 is longer than 1 MiB",
	} {
		_, err := keyFile{}.readAllKeys(strings.NewReader(text))
		assert.ErrorContains(t, err, expected)
	}
	keys, err := keyFile{}.readAllKeys(io.MultiReader(strings.NewReader("cut sho"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, keys)
}

func parseEncoding(t *testing.T, name string) (e textEncoding) {
	require.NoError(t, e.UnmarshalText([]byte(name)))
	return e
}

func TestKeyFileEncodingsAndSeparators(t *testing.T) {
	for name, c := range map[string]struct {
		file     keyFile
		text     string
		expected []string
	}{
		"Windows-1252":                 {keyFile{Encoding: parseEncoding(t, "CP1252")}, "caf\xe9\r\n\x80", []string{"café", "€"}},
		"GBK":                          {keyFile{Encoding: parseEncoding(t, "gbk"), Column: 1, Separator: '|'}, "\x81\x7c|1", []string{"亅"}},
		"UTF-16 without a BOM":         {keyFile{Encoding: parseEncoding(t, "utf-16be")}, "\x00a\x00\n", []string{"a"}},
		"binary":                       {keyFile{Encoding: parseEncoding(t, "binary")}, "caf\xe9", []string{"caf\xe9"}},
		"invalid in another column":    {keyFile{Column: 1}, "a,caf\xe9", []string{"a"}},
		"concatenated files":           {keyFile{}, "\ufeffa\n\ufeffb\n", []string{"a", "b"}},
		"separator line":               {keyFile{Column: 1}, "sep=;\r\na;1,5", []string{"a"}},
		"TSV":                          {keyFile{File: "keys.tsv", Column: 2}, "\t\"a\"\n1\tb", []string{"a", "b"}},
		"line break in another column": {keyFile{Column: 1}, "a,\"x;\r\n\r\n\"\"y\"\"\r\nz\"\r\nb,w", []string{"a", "b"}},
		"quoted semicolon":             {keyFile{Column: 2}, `1, "a;b"`, []string{"a;b"}},
		"semicolon in a later row":     {keyFile{Column: 1}, "a,x\nb,y;z", []string{"a", "b"}},
		"explicit comma":               {keyFile{Column: 1, Separator: ','}, "a;b,1", []string{"a;b"}},
		"not CSV":                      {keyFile{}, "a;b|c", []string{"a;b|c"}},
	} {
		keys, err := c.file.readAllKeys(strings.NewReader(c.text))
		require.NoError(t, err, name)
		assert.Equal(t, c.expected, keys, name)
	}
}

func TestAmbiguousKeyFilesAreRejected(t *testing.T) {
	for _, c := range []struct {
		file           keyFile
		text, expected string
	}{
		{keyFile{}, "a\ncaf\xe9", `key 2 is not valid text in the file's encoding, UTF-8 by default: "caf\xe9"; give --encoding`},
		{keyFile{Exact: true}, "caf\xe9", "--encoding"},
		{keyFile{}, "\xff\xfe\x00\xd8a\x00", "--encoding"},
		{keyFile{Column: 1}, "a;1", "--separator ';'"},
		{keyFile{Column: 1}, `"a";"1"`, "--separator ';'"},
		{keyFile{Column: 1}, "Doe, Jane;1,5", "--separator ';'"},
		{keyFile{Column: 1}, "Stock, today\nid;price", "--separator ';'"},
		{keyFile{Column: 1}, "Report\nid,price", "remove any title"},
		{keyFile{Column: 1}, "a,\"x\nb,y", "a quote that is not closed"},
		{keyFile{Column: 1}, "a,5\" nail\nb,6\" nail", "not in a valid CSV record"},
		{keyFile{Column: 1}, "a\t1", `--separator '\t'`},
		{keyFile{File: "keys.csv"}, "a|1", "--separator '|'"},
		{keyFile{File: "keys.tsv"}, "a\t1", "several columns"},
	} {
		keys, err := c.file.readAllKeys(strings.NewReader(c.text))
		assert.ErrorContains(t, err, c.expected, "%q", c.text)
		assert.Empty(t, keys)
	}
}

func FuzzKeyFile(f *testing.F) {
	f.Add("one\r\n\r\n two\rthree")
	f.Add("\xfe\xff\x00a")
	f.Fuzz(func(t *testing.T, text string) {
		keys, _ := keyFile{Column: uint(len(text) % 3)}.readAllKeys(strings.NewReader(text))
		for _, key := range keys {
			require.NotEmpty(t, key)
			require.False(t, strings.ContainsAny(key, "\r\n\x00"), "%q", key)
		}
	})
}
