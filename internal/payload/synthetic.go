package payload

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/loadtest/loadtest/pkg/result"
)

// syntheticBodies is enough that no small cache holds them all.
const syntheticBodies = 1000

// FromTexts makes queries of texts that were sampled from the index.
func FromTexts(texts []string, o Options) (*Set, error) {
	return recipe{how: "texts sampled from the index", count: len(texts)}.synthesize(o, func(dst []byte, i int, _ *rand.Rand) []byte {
		return appendString(dst, texts[i])
	})
}

// FromVectors makes queries of vectors that were sampled from the index.
func FromVectors(vectors [][]float64, o Options) (*Set, error) {
	return recipe{how: "vectors sampled from the index", count: len(vectors)}.synthesize(o, func(dst []byte, i int, _ *rand.Rand) []byte {
		return appendVector(dst, vectors[i])
	})
}

// SeededVectors makes queries of random unit vectors of the index's dimension.
func SeededVectors(o Options) (*Set, error) {
	const largestDimension = 1 << 16
	if o.Target.Index == nil || o.Target.Index.Dimension < 1 || o.Target.Index.Dimension > largestDimension {
		return nil, errors.New("the index does not state a usable dimension, so no vectors can be made up; give queries with --payload")
	}
	vector := make([]float64, o.Target.Index.Dimension)
	return recipe{how: "seeded random vectors", count: syntheticBodies}.synthesize(o, func(dst []byte, _ int, random *rand.Rand) []byte {
		var squares float64
		for i := range vector {
			vector[i] = random.NormFloat64()
			squares += vector[i] * vector[i]
		}
		for i := range vector {
			vector[i] /= math.Sqrt(squares)
		}
		return appendVector(dst, vector)
	})
}

// recipe describes values that the user did not give.
type recipe struct {
	how   string
	count int
	rows  bool // they are a model's rows
}

// synthesize sends the values the way of those from a file.
func (r recipe) synthesize(o Options, value func(dst []byte, i int, random *rand.Rand) []byte) (*Set, error) {
	s, err := parseOptions(o)
	if err != nil {
		return nil, err
	}
	how := r.how
	if r.count == 0 {
		return nil, fmt.Errorf("there are no %s; give queries with --payload", how)
	}
	a := newAssembly(s)
	// The values change with the seed, so they stay out of the digest.
	fmt.Fprintln(a.digest, how)
	in := s.newInput(how, newDigest(s), s.budget)
	in.readAs, in.piecemeal, in.rowsOnly = how, true, r.rows
	origin, random := &part{how, "number"}, seeded(s.Seed, syntheticStream)
	var text []byte
	for i := range r.count {
		text = value(text[:0], i, random)
		if err := in.value(place{origin, i + 1}, text); err != nil {
			return nil, err
		}
	}
	if err := a.addInput(in, 1); err != nil {
		return nil, err
	}
	if err := s.checkApplied(); err != nil {
		return nil, fmt.Errorf("%s: %w", how, err)
	}
	set := a.finish(a.order())
	set.Info.Files, set.Info.Synthetic = nil, how
	set.Findings = append(set.Findings, result.Warning.Findingf("synthetic_payload",
		"The load is made of %s. Real requests may cost more or less, so give some with --payload before you rely on a size.", how))
	return set, nil
}
