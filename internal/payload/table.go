package payload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/loadtest/loadtest/pkg/result"
)

// table holds the columns that are sent. Its rows are packed into records until the types are known.
type table struct {
	names   []string
	syntax  cellSyntax
	columns []*column
}

// findName prefers the exact spelling, and otherwise ignores case, spaces and underscores.
func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	name = foldName(name)
	return slices.IndexFunc(names, func(n string) bool { return foldName(n) == name })
}

func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// findFirst returns the position of the first of the choices that is there.
func findFirst(names []string, choices ...string) int {
	for _, choice := range choices {
		if i := findName(names, choice); i >= 0 {
			return i
		}
	}
	return -1
}

func findAll(names, wanted []string, flag string) ([]int, error) {
	positions := make([]int, len(wanted))
	for i, name := range wanted {
		if positions[i] = findName(names, name); positions[i] < 0 {
			return nil, fmt.Errorf("%s names %s, but the columns are %s", flag, quoted(name), listed(names))
		}
	}
	return positions, nil
}

// keptColumns applies --columns and --drop-columns.
func (s *settings) keptColumns(names []string) ([]int, error) {
	s.applied["--columns or --drop-columns"] = true
	kept, err := findAll(names, s.Columns, "--columns")
	dropped, dropErr := findAll(names, s.DropColumns, "--drop-columns")
	if err = errors.Join(err, dropErr); err != nil {
		return nil, err
	}
	if len(s.Columns) == 0 {
		for i := range names {
			kept = append(kept, i)
		}
	}
	for _, name := range s.queryColumns {
		if i := findName(names, name); i >= 0 && !slices.Contains(kept, i) {
			kept = append(kept, i)
		}
	}
	if kept = slices.DeleteFunc(kept, func(i int) bool { return slices.Contains(dropped, i) }); len(kept) == 0 {
		return nil, errors.New("no column is left to send; look at --columns and --drop-columns")
	}
	return kept, nil
}

const indexSkipped = "a column with no name, such as the index that pandas saves, is not sent"

func isPandasIndex(name string) bool {
	return name == "" || strings.HasPrefix(name, "Unnamed: ") || strings.HasPrefix(name, "__index_level_")
}

func (s *source) newTable(names []string, syntax cellSyntax) (*table, []int, error) {
	if findName(names, "request") >= 0 && findName(names, "sampling_fraction") >= 0 && !s.reshapesRows() {
		return nil, nil, errors.New("this is an inference table; give it to --replay")
	}
	wanted, err := s.keptColumns(names)
	if err != nil {
		return nil, nil, err
	}
	t := &table{syntax: syntax}
	wanted = slices.DeleteFunc(wanted, func(i int) bool {
		if unnamed := isPandasIndex(names[i]) && len(s.Columns) == 0 && len(names) > 1; !unnamed {
			return false
		}
		s.skipped(indexSkipped)
		return true
	})
	if len(wanted) == 0 {
		return nil, nil, errors.New("no column has a name")
	}
	taken := map[string]bool{}
	for _, i := range wanted {
		if taken[names[i]] {
			return nil, nil, fmt.Errorf("two columns are named %s; rename one", quoted(names[i]))
		}
		taken[names[i]] = true
	}
	var beside []int
	if s.takesOneValue() {
		if wanted, beside, err = s.requestColumns(names, wanted); err != nil {
			return nil, nil, err
		}
	}
	for _, i := range wanted {
		c := newColumn(names[i], inferredType, false)
		switch {
		case slices.Contains(beside, i):
			name, _ := s.settingName(names[i])
			c = newColumn(name, settingType, false)
			c.setting, c.holdsJSON = true, true
			s.sentBeside.add(name)
		case s.takesOneValue():
			c = newColumn(names[i], columnType{readings: []reading{jsonList}}, false)
			c.lenient, c.holdsJSON = true, findName(slices.Concat(vectorNames, conversationNames), names[i]) >= 0
		}
		t.names, t.columns = append(t.names, names[i]), append(t.columns, c)
	}
	s.applied["--column-type"] = true
	return t, wanted, t.stateTypes(s.types, names)
}

func (t *table) stateTypes(types []typedColumn, all []string) error {
	for _, stated := range types {
		position, err := findAll(all, []string{stated.name}, "--column-type")
		if err != nil {
			return err
		}
		if i := slices.Index(t.names, all[position[0]]); i >= 0 {
			old := t.columns[i]
			if old.stated {
				return fmt.Errorf("--column-type names %s twice; leave one out", quoted(old.name))
			}
			t.columns[i] = newColumn(old.name, stated.columnType, true)
			t.columns[i].setting = old.setting
		}
	}
	return nil
}

// pack observes a row and appends it as a record.
func (t *table) pack(dst []byte, at place, cells []string) []byte {
	for i, cell := range cells {
		switch c := t.columns[i]; {
		case t.typedByFile(c):
			if cell == "null" {
				c.blanks++
			}
		default:
			if t.syntax == jsonCells {
				cell = cellText(cell)
			}
			c.observe(at, cell)
		}
		dst = append(binary.AppendUvarint(dst, uint64(len(cell))), cell...)
	}
	return dst
}

func (t *table) typedByFile(c *column) bool { return t.syntax == jsonCells && !c.stated }

// eachCell unpacks a record.
func (t *table) eachCell(packed []byte, visit func(c *column, cell string)) {
	text := string(packed)
	for _, c := range t.columns {
		size, skip := binary.Uvarint(packed[len(packed)-len(text):])
		visit(c, text[skip:skip+int(size)])
		text = text[skip+int(size):]
	}
}

func (t *table) appendCell(dst []byte, c *column, cell string) []byte {
	if t.typedByFile(c) {
		return append(dst, cell...)
	}
	return c.appendCell(dst, cell)
}

// appendRow writes a record as a JSON array, or with the column names as an object.
func (t *table) appendRow(dst, packed []byte, named bool) []byte {
	brackets := "[]"
	if named {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	t.eachCell(packed, func(c *column, cell string) {
		if named {
			dst = append(appendString(dst, c.name), ':')
		}
		dst = append(t.appendCell(dst, c, cell), ',')
	})
	dst[len(dst)-1] = brackets[1]
	return dst
}

// settle fixes the column types, and returns them in words.
func (t *table) settle(n *notes) (string, error) {
	var marks decimalMarks
	for _, c := range t.columns {
		marks.learn(c)
	}
	var described, gappy []string
	for _, c := range t.columns {
		description := c.name
		if !t.typedByFile(c) {
			if err := c.settle(marks); err != nil {
				return "", err
			}
			if doubt := c.doubt(); doubt != "" && !c.lenient && !c.setting {
				n.add(result.Warning, "payload_column_type", "the column "+quoted(c.name)+" "+doubt)
			}
			description += " (" + c.typeName() + ")"
		}
		described = append(described, description)
		if c.blanks > 0 && !c.setting && !c.lenient && (t.typedByFile(c) || c.isNull("NaN") || c.empties > 0) {
			gappy = append(gappy, c.name)
		}
	}
	if len(gappy) > 0 {
		n.add(result.Warning, "payload_missing_values", "empty cells, NaN and infinities are sent as null, in "+listed(gappy)+
			"; a model refuses null in a required long or boolean column, so fill those or drop them")
	}
	return listed(described), nil
}
