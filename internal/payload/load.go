package payload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
)

// Load reads the files of --payload, or the trace of --replay.
func Load(o Options) (*Set, error) {
	s, err := parseOptions(o)
	if err != nil {
		return nil, err
	}
	return s.load()
}

func (s *settings) load() (*Set, error) {
	if s.Replay != "" {
		return s.replay()
	}
	if len(s.Files) == 0 {
		return nil, errors.New("there is nothing to send; give a file with --payload")
	}
	a := newAssembly(s)
	for _, argument := range s.Files {
		name, weight, err := s.splitWeight(argument)
		if err != nil {
			return nil, err
		}
		in := s.newInput(name, a.digest, s.budget/len(s.Files))
		if err := in.read(name); err != nil {
			return nil, err
		}
		if err := a.addInput(in, weight); err != nil {
			return nil, err
		}
	}
	if err := s.checkApplied(); err != nil {
		return nil, err
	}
	return a.finish(a.order()), nil
}

// splitWeight reads PATH:WEIGHT. A file whose whole name that is wins, as does a Windows drive.
func (s *settings) splitWeight(argument string) (string, float64, error) {
	colon := strings.LastIndexByte(argument, ':')
	weight, parseErr := strconv.ParseFloat(strings.TrimSuffix(argument[colon+1:], "%"), 64)
	if _, err := s.stat(argument); err == nil || colon < 1 || parseErr != nil {
		return argument, 1, nil //nolint:nilerr // what follows the colon is then part of the name
	}
	if !positive(weight) || weight > 1e12 {
		return "", 0, fmt.Errorf("--payload %s: the weight must be above 0, as in small.jsonl:80", argument)
	}
	return argument[:colon], weight, nil
}

// input is the sink for one --payload argument.
type input struct {
	source
	digest hash.Hash
	sample *sample
	table  *table // nil where the records are JSON values
	packed []byte
}

// bodyOverhead is roughly what a body costs beyond its record: its envelope and its bookkeeping.
const bodyOverhead = 96

func (s *settings) newInput(name string, digest hash.Hash, budget int) *input {
	overhead := bodyOverhead + len(s.Filters)
	in := &input{source: source{settings: s}, digest: digest, sample: newSample(s.Seed, budget, overhead)}
	in.sink, in.name = in, displayName(name)
	return in
}

func displayName(name string) string {
	if name == "-" {
		return "standard input"
	}
	return name
}

var errMixedParts = errors.New("the parts of a folder must be of one format; give other files their own --payload")

func (in *input) value(at place, text []byte) error {
	if in.table != nil {
		return at.errorf("%w", errMixedParts)
	}
	return in.keep(at, text)
}

func (in *input) header(at place, names []string, syntax cellSyntax) ([]int, error) {
	t, wanted, err := in.newTable(names, syntax)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", at.name, err)
	case in.table == nil && in.sample.offered > 0, in.table != nil && in.table.syntax != syntax:
		return nil, at.errorf("%w", errMixedParts)
	case in.table == nil:
		in.table = t
		in.digest.Write([]byte(jsonStrings(t.names)))
		in.sample.overhead = in.rowOverhead(t)
	case !slices.Equal(t.names, in.table.names):
		return nil, at.errorf("the columns are %s, but earlier parts have %s; every part needs the same header", listed(t.names), listed(in.table.names))
	}
	return wanted, nil
}

// rowOverhead counts the column names, which every body repeats.
func (in *input) rowOverhead(t *table) int {
	const entrySize = 20
	names := len(jsonStrings(t.names))
	if in.Target.Kind == result.Features {
		return names + bodyOverhead
	}
	return entrySize + 2*len(t.names) + int(float64(names+bodyOverhead)/in.meanRows())
}

func (in *input) row(at place, cells []string) error {
	in.packed = in.table.pack(in.packed[:0], at, cells)
	return in.keep(at, in.packed)
}

var recordEnd = []byte{'\n'}

func (in *input) keep(at place, record []byte) error {
	in.digest.Write(record)
	in.digest.Write(recordEnd)
	return in.sample.offer(at, record)
}

func newDigest(s *settings) hash.Hash {
	digest := sha256.New()
	digest.Write([]byte(s.fingerprint()))
	return digest
}
