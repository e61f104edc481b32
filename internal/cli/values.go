package cli

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/platform"
	"github.com/loadtest/loadtest/pkg/result"
)

// Limits on what may be asked for.
const (
	highestRate = 1_000_000
	longestRun  = 7 * 24 * time.Hour
	mostShards  = 1024
)

// wanted says how a value of each type of flag is written.
var wanted = map[string]string{
	"bool": "true or false", "duration": "a time with its unit, such as 200ms, 60s or 5m", "float64": "a number, such as 2000 or 0.5",
	"int": "a whole number", "int64": "a whole number", "uint64": "a whole number", "percent": "a percentage above 0, such as 10%",
	"stringSlice": "a list with commas between its items",
}

var flagName = regexp.MustCompile(`^[\w-]*`)

// explainFlag rewords an error of the flag parser, whose own words repeat what was typed, and that may hold a header's value.
func explainFlag(err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s takes %s", bad.GetFlag().Name, wanted[bad.GetFlag().Value.Type()])
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if unknown.GetSpecifiedShortnames() != "" {
			return errors.New("flags are spelt out after two dashes, as in --rate")
		}
		return fmt.Errorf("unknown flag: --%s", flagName.FindString(unknown.GetSpecifiedName()))
	}
	if bad, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return fmt.Errorf("unknown flag: %s", flagName.FindString(bad.GetSpecifiedFlag()))
	}
	return err
}

// requireValues refuses the work of an unset shell variable: a flag that is empty, or took the next flag for its value.
func requireValues(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		for _, value := range flagValues(f) {
			if err == nil && (strings.TrimSpace(value) == "" || strings.HasPrefix(value, "--")) {
				err = fmt.Errorf("--%s has no value; give it one, or leave it out", f.Name)
			}
		}
	})
	return err
}

// refuseRepeats fails on a second value for a flag that takes one, of which the parser would keep only the last.
// The same value again loses nothing, unless it names what to test, where it is a slip for another name.
func refuseRepeats(flags *pflag.FlagSet, args []string) error {
	again := pflag.NewFlagSet("", pflag.ContinueOnError)
	again.AddFlagSet(flags)
	first := map[string]string{}
	return again.ParseAll(args, func(f *pflag.Flag, value string) error {
		earlier, seen := first[f.Name]
		first[f.Name] = value
		_, repeatable := f.Value.(pflag.SliceValue)
		if seen && !repeatable && (value != earlier || slices.Contains(targetNamers, f.Name)) {
			return fmt.Errorf("--%s is given twice, and takes one value; leave one out", f.Name)
		}
		return nil
	})
}

// flagValues gives what would set a flag to its value.
func flagValues(f *pflag.Flag) []string {
	text := f.Value.String()
	switch list, repeats := f.Value.(pflag.SliceValue); {
	case f.Value.Type() == "stringSlice": // as one line of CSV, in which a comma can be quoted
		return []string{text[1 : len(text)-1]}
	case repeats:
		return list.GetSlice()
	}
	return []string{text}
}

// percent is a flag such as 10%.
type percent float64

func (p *percent) String() string { return fmt.Sprintf("%g%%", float64(*p)) }

func (p *percent) Type() string { return "percent" }

func (p *percent) Set(text string) error {
	number, marked := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(number, 64)
	if !marked || err != nil || !(value > 0 && value <= 1000) {
		return strconv.ErrSyntax
	}
	*p = percent(value)
	return nil
}

// checkNumbers refuses a number or time that is not above zero, or is past its limit, whichever flag it is for.
func (o *options) checkNumbers() (err error) {
	o.flags.Visit(func(f *pflag.Flag) {
		if err != nil || f.Name == "seed" {
			return
		}
		switch f.Value.Type() {
		case "duration":
			mayBeZero := f.Name == "warmup" || f.Name == "wait"
			if d, _ := time.ParseDuration(f.Value.String()); d < 0 || d == 0 && !mayBeZero || d > longestRun {
				err = fmt.Errorf("--%s must be above 0 and at most %.0fh", f.Name, longestRun.Hours())
			}
		case "int", "int64", "float64":
			most := float64(highestRate)
			if f.Name == "token-budget" {
				most = math.MaxInt64 / 4
			}
			if n, _ := strconv.ParseFloat(f.Value.String(), 64); !(n > 0 && n <= most) {
				err = fmt.Errorf("--%s must be above 0 and at most %.0f", f.Name, most)
			}
		}
	})
	return err
}

func (o *options) parseHeaders() (http.Header, error) {
	header := http.Header{}
	for i, text := range o.headers {
		name, value, ok := strings.Cut(text, ":")
		if !ok {
			return nil, fmt.Errorf("--header number %d has no colon; write it as 'Name: value'", i+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}

func (o *options) parseOverrides() (map[string]float64, error) {
	var overrides map[string]float64
	for _, text := range o.overrides {
		name, number, _ := strings.Cut(text, "=")
		value, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return nil, fmt.Errorf("--set %q: write NAME=NUMBER, with one of %s", text, strings.Join(platform.OverrideNames(), ", "))
		}
		if err := platform.CheckOverride(name, value); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
		if earlier, seen := overrides[name]; seen && earlier != value {
			return nil, fmt.Errorf("--set gives %s twice; leave one out", name)
		}
		if overrides == nil {
			overrides = map[string]float64{}
		}
		overrides[name] = value
	}
	return overrides, nil
}

// parseShard gives a nil shard for a run that is not split, and a zero time for one that starts when ready.
func (o *options) parseShard() (shard *result.Shard, start time.Time, err error) {
	if o.startAt != "" {
		if start, err = time.Parse(time.RFC3339, o.startAt); err != nil {
			return nil, start, fmt.Errorf("--start-at %q is not an RFC 3339 time such as %s", o.startAt, time.Now().UTC().Add(time.Minute).Format(time.RFC3339))
		}
		if time.Until(start) > longestRun {
			return nil, start, fmt.Errorf("--start-at %s is over %.0fh away; check its date", o.startAt, longestRun.Hours())
		}
	}
	if o.shard == "" {
		if o.launched {
			return nil, start, errors.New("--launched needs --shard")
		}
		return nil, start, nil
	}
	indexText, ofText, _ := strings.Cut(o.shard, "/")
	index, indexErr := strconv.Atoi(indexText)
	of, ofErr := strconv.Atoi(ofText)
	switch {
	case indexErr != nil || ofErr != nil || index < 0 || index >= of || of > mostShards:
		return nil, start, fmt.Errorf("--shard %q: write I/N with I from 0 to N-1, such as 0/4, and N at most %d", o.shard, mostShards)
	case start.IsZero() && !o.launched:
		return nil, start, errors.New("--shard needs --start-at, the same for every shard, so that they run together")
	}
	return &result.Shard{Index: index, Of: of, Host: hostname()}, start, nil
}
