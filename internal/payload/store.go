package payload

import (
	"hash/maphash"
	"slices"

	"github.com/loadtest/loadtest/pkg/result"
)

// store packs bodies into a few large blocks, which cost the collector next to nothing during a run.
type store struct {
	bodies [][]byte
	works  []work
	block  []byte
	size   int
}

// work is what a body asks of the target.
type work struct {
	rows, promptTokens, maxTokens int32
	streamed, embeds, reranks     bool
}

func (s *store) add(body []byte, w work) {
	const smallestBlock, largestBlock = 16 << 10, 4 * mebibyte
	var kept []byte
	if len(body) > largestBlock/16 {
		kept = slices.Clone(body)
	} else {
		if len(body) > cap(s.block)-len(s.block) {
			s.block = make([]byte, 0, max(len(body), min(max(2*cap(s.block), smallestBlock), largestBlock)))
		}
		s.block = append(s.block, body...)
		kept = s.block[len(s.block)-len(body):]
	}
	s.size += len(body)
	s.bodies, s.works = append(s.bodies, slices.Clip(kept)), append(s.works, w)
}

// describe makes the Set. Its averages are over the requests as they are sent, so they honour the weights.
func (s *store) describe(order []int32) *Set {
	info := result.Payload{Bodies: len(s.bodies), Distinct: s.distinct()}
	uses := make([]int32, len(s.bodies))
	for _, i := range order {
		uses[i]++
	}
	requestsOfSize := map[int]int{}
	var sizes []int
	var withRows float64
	for i, w := range s.works {
		size, n := len(s.bodies[i]), float64(uses[i])
		if _, seen := requestsOfSize[size]; !seen {
			sizes = append(sizes, size)
		}
		requestsOfSize[size] += int(uses[i])
		if w.rows > 0 {
			info.Rows, withRows = info.Rows+n*float64(w.rows), withRows+n
		}
		info.PromptTokens += n * float64(w.promptTokens)
		info.MaxTokens += n * float64(w.maxTokens)
		info.Streamed, info.TextQueries = info.Streamed || w.streamed, info.TextQueries || w.embeds
	}
	info.Rows /= max(withRows, 1)
	info.PromptTokens /= float64(len(order))
	info.MaxTokens /= float64(len(order))

	slices.Sort(sizes)
	info.MinBytes, info.MaxBytes = sizes[0], sizes[len(sizes)-1]
	below := 0
	for _, size := range sizes {
		if below += requestsOfSize[size]; 2*below >= len(order) {
			info.MedianBytes = size
			break
		}
	}
	reranks := slices.ContainsFunc(s.works, func(w work) bool { return w.reranks })
	return &Set{Bodies: s.bodies, Order: order, Info: info, Reranks: reranks}
}

func (s *store) distinct() int {
	seed := maphash.MakeSeed()
	hashes := make([]uint64, len(s.bodies))
	for i, body := range s.bodies {
		hashes[i] = maphash.Bytes(seed, body)
	}
	slices.Sort(hashes)
	return len(slices.Compact(hashes))
}
