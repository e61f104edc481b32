package payload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/pkg/result"
)

// The usual names of a column of queries or prompts, likeliest first.
var (
	textNames         = []string{"query_text", "query", "question", "prompt", "instruction", "input", "text", "content"}
	vectorNames       = []string{"query_vector", "vector", "embedding", "embeddings"}
	conversationNames = []string{"messages", "conversations"}
)

// annotationNames are what a data set keeps beside its questions: their ids and their answers. No API takes them,
// and a foundation model refuses a field that it does not know, so they are sent only if --columns names them.
var annotationNames = []string{
	"id", "qid", "query_id", "question_id", "answer", "answers", "response", "output", "completion", "label",
	"expected", "expected_response", "ground_truth",
}

// takesOneValue reports whether a row gives a query or prompt, where a model takes all its columns.
func (s *settings) takesOneValue() bool { return !s.isModel() || len(s.queryColumns) > 0 }

// A layout says what becomes of each field of a row that gives a query or prompt.
type layout struct {
	values []int // the query or prompt
	beside []int // sent with it
	unsent []string
}

// layOut places every name. With both, an index that cannot embed text gets a row's text and its vector.
func (s *settings) layOut(names []string, both bool) (l layout, err error) {
	if l.values, err = s.valueColumns(names, both); err != nil {
		return l, err
	}
	for i, name := range names {
		switch {
		case slices.Contains(l.values, i):
		case s.goesBeside(name):
			l.beside = append(l.beside, i)
		default:
			l.unsent = append(l.unsent, name)
		}
	}
	return l, nil
}

// goesBeside reports whether a field other than the query or prompt is sent.
func (s *settings) goesBeside(name string) bool {
	if s.isModel() { // MLflow takes nothing else beside its inputs
		return foldName(name) == "params"
	}
	if _, known := s.settingName(name); known || findName(s.Columns, name) >= 0 {
		return true
	}
	return findName(slices.Concat(textNames, vectorNames, conversationNames, annotationNames), name) < 0
}

// valueColumns finds the columns that hold the query or prompt.
func (s *settings) valueColumns(names []string, both bool) ([]int, error) {
	if len(s.queryColumns) > 0 {
		s.applied["--query-column"] = true
		return findAll(names, s.queryColumns, "--query-column")
	}
	found := []int{findFirst(names, textNames...), findFirst(names, conversationNames...)}
	switch {
	case s.isIndex():
		found[1] = findFirst(names, vectorNames...)
		if s.index.Embedder == "" && s.QueryType != fullText {
			slices.Reverse(found)
		}
		both = both && s.index.Embedder == "" ||
			findName(names, "query_text") >= 0 && findName(names, "query_vector") >= 0
	default:
		found, both = slices.Insert(found, 0, findName(names, promptKeys[s.task])), false
	}
	found = slices.DeleteFunc(found, func(i int) bool { return i < 0 })
	switch {
	case len(found) > 0 && both:
		return found, nil
	case len(found) > 0:
		return found[:1], nil
	case len(names) == 1:
		if _, isSetting := s.settingName(names[0]); !isSetting {
			return []int{0}, nil
		}
	}
	return nil, fmt.Errorf("cannot tell which of %s is the query or prompt; name it with --query-column", listed(names))
}

// pickValues splits a row into its query or prompt and the settings beside it.
// It gives no values, and counts the row as empty, if there is nothing to ask.
func (b *builder) pickValues(row object) (values []gjson.Result, beside object, err error) {
	names, both := row.names(), b.isIndex() && b.needsText(row)
	if names == nil || !slices.Equal(names, b.laidOut.names) || both != b.laidOut.both {
		if b.laidOut.layout, err = b.layOut(names, both); err != nil {
			b.laidOut.names = nil
			return nil, nil, err
		}
		b.laidOut.names, b.laidOut.both = names, both
		b.unsent.add(b.laidOut.unsent...)
		for _, i := range b.laidOut.values {
			if len(row) > 1 {
				b.wrapped("the field " + quoted(names[i]) + " is the query or prompt; --query-column names another")
			}
		}
	}
	for _, i := range b.laidOut.values {
		value := gjson.Parse(row[i].raw)
		if isBlank(value) {
			b.empty++
			return nil, nil, nil
		}
		values = append(values, value)
	}
	for _, i := range b.laidOut.beside {
		if row[i].raw != "null" {
			name, _ := b.settingName(row[i].name)
			beside = append(beside, member{name, row[i].raw})
			b.sentBeside.add(name)
		}
	}
	return values, beside, beside.checkNames()
}

// pickFields applies --columns and --drop-columns to a JSON row.
// Spark leaves a null out of its row, so a name may be absent from one without being misspelt.
func (b *builder) pickFields(row object) (object, error) {
	if b.found == nil {
		b.found = map[string]bool{}
	}
	for _, name := range slices.Concat(b.Columns, b.DropColumns) {
		if findName(row.names(), name) >= 0 {
			b.found[name] = true
		} else {
			row.set(name, "null")
		}
	}
	kept, err := b.keptColumns(row.names())
	if err != nil {
		return nil, err
	}
	picked := make(object, len(kept))
	for i, position := range kept {
		picked[i] = row[position]
	}
	return picked, nil
}

// requestColumns chooses the columns of a table of queries or prompts, and says which of them are settings.
func (s *source) requestColumns(names []string, kept []int) (wanted, beside []int, err error) {
	keptNames := make([]string, len(kept))
	for i, position := range kept {
		keptNames[i] = names[position]
	}
	// Whether a query needs both text and vector may differ from row to row.
	both := s.QueryType == hybrid || len(s.Rerank) > 0 ||
		findFirst(keptNames, "query_type", "reranker", "columns_to_rerank") >= 0
	l, err := s.layOut(keptNames, both)
	if err != nil {
		return nil, nil, err
	}
	s.unsent.add(l.unsent...)
	for _, i := range slices.Concat(l.values, l.beside) {
		wanted = append(wanted, kept[i])
	}
	return wanted, wanted[len(l.values):], nil
}

// tellFields says which fields went beside the queries or prompts, and which did not.
func (s *source) tellFields() {
	if len(s.sentBeside) > 0 {
		// This is shown before the probe, which a field that is no setting may fail.
		s.readAs += "; sent as settings, unless --drop-columns names them: " + listed(s.sentBeside)
	}
	if len(s.unsent) == 0 {
		return
	}
	remedy := "--columns sends them as settings"
	if s.isModel() {
		remedy = "without --query-column the model gets whole rows"
	}
	s.add(result.Warning, "payload_skipped", fmt.Sprintf("not sent with the query or prompt: %s; %s, "+
		"and --drop-columns confirms that they stay out", listed(s.unsent), remedy))
}

// nameList gathers the first distinct names, which are all that a message can show.
type nameList []string

func (l *nameList) add(names ...string) {
	const most = 100
	for _, name := range names {
		if len(*l) < most && !slices.Contains(*l, name) {
			*l = append(*l, name)
		}
	}
}

var errOneOfEach = errors.New("a query has one text and one vector at most; name one of each with --query-column")

func isBlank(value gjson.Result) bool {
	return value.Type == gjson.Null || value.Type == gjson.String && strings.TrimSpace(value.Str) == "" || value.Raw == "[]"
}
