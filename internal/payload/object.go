package payload

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// object is a JSON object that can be edited while every other value keeps its text and its place.
type object []member

type member struct{ name, raw string }

func members(value gjson.Result) object {
	var o object
	if value.IsObject() {
		value.ForEach(func(name, v gjson.Result) bool {
			o = append(o, member{name.Str, v.Raw})
			return true
		})
	}
	return o
}

func (o object) find(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

// has counts a null as absent.
func (o object) has(name string) bool {
	i := o.find(name)
	return i >= 0 && o[i].raw != "null"
}

func (o object) get(name string) gjson.Result {
	if !o.has(name) {
		return gjson.Result{}
	}
	return gjson.Parse(o[o.find(name)].raw)
}

func (o object) names() []string {
	names := make([]string, len(o))
	for i, m := range o {
		names[i] = m.name
	}
	return names
}

// checkNames refuses a field that is there twice, of which a server reads only one.
func (o object) checkNames() error {
	names := o.names()
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("the field %s is there twice; leave one out", quoted(names[i]))
		}
	}
	return nil
}

func (o *object) set(name, raw string) {
	if i := o.find(name); i >= 0 {
		(*o)[i].raw = raw
		return
	}
	*o = append(*o, member{name, raw})
}

func (o *object) setInt(name string, n int) { o.set(name, strconv.Itoa(n)) }

func (o *object) remove(name string) {
	*o = slices.DeleteFunc(*o, func(m member) bool { return m.name == name })
}

func (o object) appendTo(dst []byte) []byte {
	dst = append(dst, '{')
	for i, m := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(appendString(dst, m.name), ':'), m.raw...)
	}
	return append(dst, '}')
}

func (o object) String() string { return string(o.appendTo(nil)) }

// appendString writes a JSON string. Unlike encoding/json it leaves <, > and & alone, which would swell the body.
func appendString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func jsonString(text string) string { return string(appendString(nil, text)) }

// appendArray writes an array of n elements, each of which is written by element.
func appendArray(dst []byte, n int, element func(dst []byte, i int) []byte) []byte {
	dst = append(dst, '[')
	for i := range n {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = element(dst, i)
	}
	return append(dst, ']')
}

func jsonStrings(texts []string) string {
	return string(appendArray(nil, len(texts), func(dst []byte, i int) []byte { return appendString(dst, texts[i]) }))
}

// eachElement walks an array without listing it, which for small elements would take many times its size.
func eachElement(array gjson.Result, visit func(element gjson.Result) error) (err error) {
	n := 0
	array.ForEach(func(_, element gjson.Result) bool {
		n++
		if err = visit(element); err != nil {
			err = fmt.Errorf("element %d: %w", n, err)
		}
		return err == nil
	})
	return err
}

func length(array gjson.Result) int { return int(array.Get("#").Int()) }

// cellText is a JSON value as a table of text would hold it.
func cellText(raw string) string {
	switch value := gjson.Parse(raw); value.Type {
	case gjson.String, gjson.Null:
		return value.Str
	default:
		return raw
	}
}
