package target

import "iter"

// amount is how much of an answer a reply holds.
type amount uint8

const (
	absent amount = iota // it has no member in which an answer stands
	// nothing is never a right answer: null, an empty list of predictions, a generation with no output.
	nothing
	// noMatch is an answer with no content, such as [[]] from a recommender. One can be right, and most cannot.
	noMatch
	something
)

// amountIn weighs a model's predictions.
func amountIn(value []byte) amount {
	if len(value) == 0 {
		return absent
	}
	for leaf := range leaves(value) {
		if !hasPrefix(leaf, "null") && !hasPrefix(leaf, "NaN") && !hasPrefix(leaf, `""`) {
			return something
		}
	}
	if first := skipSpace(value[1:]); filled(value) && !hasPrefix(first, "null") && !hasPrefix(first, "NaN") {
		return noMatch
	}
	return nothing
}

// leaves yields text from each string, number and literal within a value, names aside.
func leaves(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for depth, rest := 0, value; len(rest) > 0; {
			leaf := rest
			switch rest[0] {
			case '[', '{':
				depth, rest, leaf = depth+1, rest[1:], nil
			case ']', '}':
				depth, rest, leaf = depth-1, rest[1:], nil
			case ',', ':':
				rest, leaf = rest[1:], nil
			case '"':
				if _, rest = cutString(rest); startsWith(skipSpace(rest), ':') {
					leaf = nil
				}
			default:
				for len(rest) > 0 && rest[0] != ',' && rest[0] != ']' && rest[0] != '}' {
					rest = rest[1:]
				}
			}
			if leaf != nil && !yield(leaf) || depth <= 0 {
				return
			}
			rest = skipSpace(rest)
		}
	}
}

// generation is what a model's choices, items or messages hold, whichever API they are of.
type generation struct {
	// spoken is set if they have a generation's shape, and output if there is text, reasoning or a tool call in them.
	spoken, output bool
	finished       bool
	fault          []byte
	// usage is the last that is stated.
	usage []byte
}

func readGeneration(text []byte) (g generation) {
	for name, value := range allMembers(text) {
		switch string(name) {
		case "content", "text", "delta":
			g.spoken = true
			fallthrough
		case "reasoning", "reasoning_content", "thinking", "encrypted_content", "refusal", "arguments", "partial_json",
			"call_id", "generated_text":
			g.output = g.output || startsWith(value, '"') && filled(value)
		case "tool_calls", "function_call", "audio", "images", "image_url", "reasoning_details":
			g.output = g.output || amountIn(value) == something
		case "type":
			g.output = g.output || isOneOf(value, "tool_use", "function_call", "image_generation_call")
		case "role":
			g.spoken = true
		case "usage":
			if startsWith(value, '{') {
				g.usage = value
			}
		case "finish_reason":
			g.spoken, g.finished = true, g.finished || filled(value)
			fallthrough
		case "error", "error_code":
			if g.fault == nil {
				g.fault = faultIn(name, value, 0)
			}
		}
	}
	return g
}

// generated weighs the members that may hold a generation, and takes up an error within its choices.
// If the reply must be one, nothing else in those members counts.
func (e *envelope) generated(must bool) amount {
	held := absent
	if e.choices != nil {
		g := readGeneration(e.choices)
		if held = g.amount(e.choices, must); e.fault == nil {
			e.fault = g.fault
		}
		// Of choices in a form that is not known, only the server's count of tokens can tell.
		unknown := !g.spoken && startsWith(e.choices, '[') && startsWith(skipSpace(e.choices[1:]), '{')
		if held == nothing && unknown && count(e.usage, keysOfOutput...) > 0 {
			held = something
		}
	}
	// An agent's items may tell of a tool that failed, and go on to answer.
	if e.output != nil {
		held = max(held, readGeneration(e.output).amount(e.output, must))
	}
	// Many an API has a list of messages that are only remarks.
	if g := readGeneration(e.messages); g.spoken || must && e.messages != nil {
		held = max(held, g.amount(e.messages, must))
	}
	if e.role != nil && e.content != nil {
		held = max(held, readGeneration(e.content).amount(e.content, true))
	}
	// A model may keep its reasoning to itself, and an agent may answer in fields of its own.
	if held == nothing && (count(e.usage, keyReasoning) > 0 || amountIn(e.custom) == something) {
		return something
	}
	return held
}

// amount weighs the value from which g was read.
func (g generation) amount(value []byte, must bool) amount {
	switch {
	case g.output:
		return something
	case g.spoken || must && !startsWith(value, '"'):
		return nothing
	}
	return amountIn(value)
}

// searched weighs the answer of an index, which leaves out its rows when there are none.
func (e *envelope) searched() amount {
	switch {
	case !startsWith(e.manifest, '{') && !startsWith(e.result, '{'):
		return absent
	case amountIn(keyDataArray.in(e.result)) == something:
		return something
	}
	return noMatch
}

// unlabelled weighs what a plain URL sent in place of predictions or a generation. Only an empty list is suspect.
func (e *envelope) unlabelled(body []byte) amount {
	if e.manifest != nil && e.result != nil {
		return e.searched()
	}
	list := e.data
	if startsWith(body, '[') {
		list = body
	}
	if !startsWith(list, '[') {
		return something
	}
	// Only a list that starts with an embedding is searched to its end.
	const firstNames = 64
	if keyEmbedding.in(list[:min(len(list), firstNames)]) != nil {
		return amountEmbedded(list)
	}
	return max(amountIn(list), noMatch)
}

// amountEmbedded weighs a list of embeddings, each of which must have its vector.
func amountEmbedded(list []byte) amount {
	found := absent
	for vector := keyEmbedding.in(list); len(vector) > 0; vector = keyEmbedding.in(vector) {
		// The head of a long reply can end at a vector's bracket.
		if found = something; amountIn(vector) != something && len(vector) > 1 {
			return nothing
		}
	}
	return found
}
