package term

import (
	"slices"
	"strings"
	"unicode"

	textwidth "golang.org/x/text/width"
)

const gutter = 2

// Table is rows of cells in aligned columns.
type Table struct {
	// Indent goes before each row.
	Indent string
	// Clip shortens the last column to fit a terminal. It suits descriptions, not names.
	Clip bool
	// Compact leaves out the columns that have nothing below their title.
	Compact bool
	// Spare names the columns that a terminal does without, first to go first, if the others then fit it.
	Spare  []string
	titled bool
	rows   [][]Text
}

// NewTable starts a table. With no titles it has no header.
func NewTable(titles ...string) *Table {
	table := &Table{titled: len(titles) > 0}
	if table.titled {
		header := make([]Text, len(titles))
		for i, title := range titles {
			header[i] = Bold.Of(title)
		}
		table.rows = append(table.rows, header)
	}
	return table
}

// Row adds a row. A cell is a Text, or anything that fmt prints.
func (t *Table) Row(cells ...any) {
	row := make([]Text, len(cells))
	for i, cell := range cells {
		row[i] = textOf(cell)
		row[i].text = OneLine(row[i].text)
	}
	t.rows = append(t.rows, row)
}

// layOut returns the width of each column.
func (w *Writer) layOut(t *Table) []int {
	if t.Compact {
		t.dropEmptyColumns()
	}
	var widths []int
	for _, row := range t.rows {
		for i := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], width(row[i].text))
		}
	}
	return widths
}

// Fits reports whether no row of a table would wrap. Where there is no terminal, none does.
func (w *Writer) Fits(t *Table) bool {
	total := len(t.Indent) - gutter
	for _, column := range w.layOut(t) {
		total += column + gutter
	}
	columns, _ := w.size()
	return columns == 0 || total <= columns
}

// Table prints a table. One with titles that is too wide for the terminal is
// printed with each cell beside its title, since wrapped columns cannot be read.
func (w *Writer) Table(t *Table) {
	columns, _ := w.size()
	t = t.narrowed(w.Fits)
	if t.titled && !t.Clip && !w.Fits(t) {
		_, _ = w.Write([]byte(w.labelled(t, columns))) // Err reports it.
		return
	}
	widths := w.layOut(t)
	var out strings.Builder
	for _, row := range t.rows {
		line, used := t.Indent, len(t.Indent)
		for i, cell := range row {
			if t.Clip && i == len(widths)-1 {
				cell.text = truncate(cell.text, columns-used)
			}
			line += w.paint(cell.style, cell.text) + strings.Repeat(" ", widths[i]-width(cell.text)+gutter)
			used += widths[i] + gutter
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, _ = w.Write([]byte(out.String())) // Err reports it.
}

// narrowed returns the table without as few spare columns as make it fit, or else as it is.
func (t *Table) narrowed(fits func(*Table) bool) *Table {
	narrow := *t
	for _, title := range t.Spare {
		if fits(&narrow) {
			break
		}
		if column := slices.IndexFunc(narrow.rows[0], func(cell Text) bool { return cell.text == title }); column >= 0 {
			narrow.dropColumn(column)
		}
	}
	if len(t.Spare) > 0 && fits(&narrow) {
		return &narrow
	}
	return t
}

// dropColumn leaves the old rows as they were, since a copy of the table may share them.
func (t *Table) dropColumn(column int) {
	rows := make([][]Text, len(t.rows))
	for i, row := range t.rows {
		rows[i] = slices.Concat(row[:column], row[column+1:])
	}
	t.rows = rows
}

// labelled gives each row as many lines as it needs, all but the first indented.
func (w *Writer) labelled(t *Table, columns int) string {
	var out strings.Builder
	for _, row := range t.rows[1:] {
		out.WriteString(t.Indent)
		used := len(t.Indent)
		for i, cell := range row {
			if cell.text == "" || cell.text == "-" {
				continue
			}
			label := strings.ToLower(t.rows[0][i].text) + ": "
			size := width(label + cell.text)
			if used > len(t.Indent) {
				if used+gutter+size > columns {
					out.WriteString("\n" + t.Indent)
					used = len(t.Indent)
				}
				out.WriteString(strings.Repeat(" ", gutter))
				used += gutter
			}
			out.WriteString(w.paint(Faint, label) + w.paint(cell.style, cell.text))
			used += size
		}
		out.WriteString("\n")
	}
	return out.String()
}

func (t *Table) dropEmptyColumns() {
	for column := len(t.rows[0]) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(t.rows[1:], func(row []Text) bool { return row[column].text != "" }) {
			t.dropColumn(column)
		}
	}
}

// width is the number of terminal columns that text takes.
func width(text string) int {
	total := 0
	for _, r := range text {
		switch kind := textwidth.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case slices.Contains([]textwidth.Kind{textwidth.EastAsianWide, textwidth.EastAsianFullwidth}, kind):
			total += 2
		default:
			total++
		}
	}
	return total
}

// truncate shortens text to a number of columns, if that number is of any use.
func truncate(text string, columns int) string {
	if columns < 2 || width(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += width(string(r)); used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}
