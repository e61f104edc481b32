package target

import "bytes"

// envelope is the outer members of a JSON reply or event. Each field is a value, or nil if there is no such member.
type envelope struct {
	// fault is a value that reports an error.
	fault []byte

	predictions, choices, output, messages, embeddings, custom []byte
	// data is a list of embeddings or of results, or whatever else a server keeps under so common a name.
	data                    []byte
	manifest, result, debug []byte
	kind, role, content     []byte
	usage                   []byte
}

// read takes the members at both ends of a reply. The tail is nil if the head is all of it.
func (e *envelope) read(head, tail []byte) {
	for name, value := range members(head) {
		e.take(name, value)
	}
	if tail != nil && startsWith(head, '{') {
		for name, value := range lastMembers(tail) {
			e.take(name, value)
		}
	}
	if e.fault == nil && startsWith(head, '[') {
		e.fault = faultInPlaceOf(head)
	}
}

func (e *envelope) take(name, value []byte) {
	switch string(name) {
	case "predictions", "outputs", "prediction":
		if amountIn(e.predictions) != something {
			e.predictions = value
		}
		if e.fault == nil {
			e.fault = faultInPlaceOf(value)
		}
		return
	case "choices":
		e.choices = value
	case "output", "generated_text":
		e.output = value
	case "messages":
		e.messages = value
	case "embeddings", "embedding":
		e.embeddings = value
	case "custom_outputs":
		e.custom = value
	case "data", "results":
		e.data = value
	case "manifest":
		e.manifest = value
	case "result":
		e.result = value
	case "debug_info":
		e.debug = value
	case "type":
		e.kind = value
	case "role":
		e.role = value
	case "content":
		e.content = value
	case "usage":
		e.usage = value
	}
	if e.fault == nil {
		e.fault = faultIn(name, value, mostWrappers)
	}
}

// mostWrappers is deeper than any server's envelope, and bounds how often a reply is walked.
const mostWrappers = 3

// faultIn returns the value by which a member reports an error, or nil. It looks within the objects that wrap an
// answer, and never within predictions or lists of rows, where a column may well be named error.
func faultIn(name, value []byte, wrappers int) []byte {
	var failed bool
	switch string(name) {
	case "error", "errors", "err", "exception", "error_message", "error_msg", "errorMessage", "Error", "Errors", "ERROR":
		failed = complains(value)
	case "error_code", "errorCode", "ErrorCode", "errcode":
		n := wholeNumber(bytes.TrimPrefix(value, []byte("-")))
		failed = complains(value) || n != 0 && n != 200
	case "success", "ok":
		failed = hasPrefix(value, "false")
	case "type", "object", "finish_reason":
		failed = isOneOf(value, "error", "response.failed")
	case "code", "status_code", "statusCode":
		failed = isErrorStatus(value)
	case "status", "Status":
		failed = isErrorStatus(value) || isOneOf(value, "error", "failed", "failure", "fail")
		fallthrough
	case "result", "response", "output", "data", "body", "meta", "metadata", "details", "databricks_output":
		if !failed && wrappers > 0 {
			return faultWithin(value, wrappers-1)
		}
	}
	if failed {
		return value
	}
	return nil
}

// faultInPlaceOf finds the error that a model returns when it catches its own exception, for the batch or for a row.
func faultInPlaceOf(predictions []byte) []byte {
	if !startsWith(predictions, '[') {
		return faultAlone(predictions)
	}
	// Few replies have these letters, and a search for them is far quicker than a walk through the rows.
	if !mentions(predictions, "rror", "xception") {
		return nil
	}
	for row := range objectsIn(predictions) {
		if fault := faultAlone(row); fault != nil {
			return fault
		}
	}
	return nil
}

// faultAlone is a prediction's complaint in words, if there is no answer beside it.
func faultAlone(prediction []byte) (fault []byte) {
	for name, value := range members(prediction) {
		switch string(name) {
		case "error", "errors", "exception", "error_message", "error_msg", "errorMessage", "Error":
			if filled(value) && complains(value) {
				fault = value
			}
		case "status", "success", "code", "status_code", "error_code", "error_type", "message", "traceback":
		default:
			if amountIn(value) == something {
				return nil
			}
		}
	}
	return fault
}

func faultWithin(object []byte, wrappers int) []byte {
	for name, value := range members(object) {
		if fault := faultIn(name, value, wrappers); fault != nil {
			return fault
		}
	}
	return nil
}

// complains reports whether the value of a member named error says that there was one.
// Many servers always send that member, and a number under that name is more often a model's estimate.
func complains(value []byte) bool {
	if !startsWith(value, '{') && !startsWith(value, '[') {
		return hasPrefix(value, "true") || isErrorStatus(value) ||
			filled(value) && !isOneOf(value, "none", "null", "ok", "success", "false", "no error", "0", "200")
	}
	for leaf := range leaves(value) {
		if complains(leaf) || wholeNumber(leaf) != 0 && startsWith(value, '{') {
			return true
		}
	}
	return false
}

func isErrorStatus(value []byte) bool {
	status := wholeNumber(bytes.TrimPrefix(value, []byte(`"`)))
	return 400 <= status && status < 600
}

// faultInLines finds an error among JSON lines, or among events that were not sent as text/event-stream.
func faultInLines(text []byte) []byte {
	for line := range bytes.Lines(text) {
		// An indented line belongs to one object that is laid out for reading.
		if event, is := bytes.CutPrefix(line, []byte("data:")); is {
			line = skipSpace(event)
		}
		if fault := faultWithin(line, mostWrappers); fault != nil {
			return fault
		}
	}
	return nil
}

// isLines reports whether a body starts with an event, or with an object that has a line to itself and more after it.
func isLines(body []byte) bool {
	line, rest, _ := bytes.Cut(body, []byte("\n"))
	return hasPrefix(line, "data:") || hasPrefix(line, "event:") || startsWith(rest, '{') && isWholeJSON(line, line)
}
