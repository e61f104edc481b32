package payload

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

// Any field beside a query or prompt is sent. These are the ones whose spelling is known,
// so that a heading such as "Max Tokens" becomes the name that the API takes.
var (
	queryLists    = []string{"columns", "columns_to_rerank", "query_columns", "sort_columns", "facets"}
	querySettings = append([]string{
		"num_results", "query_type", "filters", "filters_json", "filter_string", "score_threshold", "reranker",
		"debug_level",
	}, queryLists...)
	generationSettings = []string{
		"max_tokens", "max_completion_tokens", "max_output_tokens", "temperature", "top_p", "top_k", "n", "stop",
		"seed", "stream", "stream_options", "model", "system", "system_prompt", "tools", "tool_choice", "response_format",
		"reasoning_effort", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs",
	}
	embeddingSettings = []string{"instruction", "dimensions", "encoding_format", "model"}
)

// settingName gives the API's spelling of a name, or the name itself if it is not known.
func (s *settings) settingName(name string) (spelling string, known bool) {
	names := generationSettings
	switch {
	case s.isModel():
		names = []string{"params"}
	case s.isIndex():
		names = querySettings
	case s.task == result.Embeddings:
		names = embeddingSettings
	}
	if i := findName(names, name); i >= 0 {
		return names[i], true
	}
	return name, false
}

// requestRow turns a table's row into the JSON row that means the same: an empty setting is absent,
// and a cell that spells out an object or a list is one.
func (t *table) requestRow(packed []byte) (row object, err error) {
	var text []byte
	t.eachCell(packed, func(c *column, cell string) {
		text = t.appendCell(text[:0], c, cell)
		if c.setting && !c.stated && isDigit(text[len(text)-1]) {
			text = asLong(text, 0)
		}
		value := gjson.Parse(string(text))
		switch {
		case c.setting && (value.Type == gjson.Null || value.Raw == `""`):
			return
		case c.setting && value.IsObject() && t.syntax == jsonCells:
			value.Raw = withoutNulls(value)
		case c.stated || !c.holdsJSON || !startsStructure.MatchString(value.Str):
		case tooDeep([]byte(value.Str)) || !gjson.Valid(value.Str):
			err = fmt.Errorf("the column %s is not valid JSON; write it with json.dumps, or send it as text with "+
				"--column-type", quoted(c.name))
		default:
			value.Raw = value.Str
		}
		row = append(row, member{c.name, value.Raw})
	})
	return row, err
}

// startsStructure matches an object or a list as JSON or Python writes it, and not text such as [INST] or {name}.
var startsStructure = regexp.MustCompile(`^(\{\s*["'}]|\[\s*["'{\[\]\d-])`)

// withoutNulls undoes Parquet's structs, which give every row the fields of all the others.
func withoutNulls(value gjson.Result) string {
	if !value.IsObject() {
		return value.Raw
	}
	fields := slices.DeleteFunc(members(value), func(m member) bool { return m.raw == "null" })
	for i := range fields {
		fields[i].raw = withoutNulls(gjson.Parse(fields[i].raw))
	}
	return fields.String()
}
