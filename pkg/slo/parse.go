// Package slo reads objectives and holds measurements to them. A run passes
// only if the client offered the load, the target met every objective, and
// there were enough requests to tell.
package slo

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/loadtest/loadtest/pkg/result"
)

// defaultErrors keeps a run in which nothing works from passing for want of an objective.
var defaultErrors = result.Objective{Metric: result.MetricErrors, Share: 0.001}

var (
	shareObjective = regexp.MustCompile(`^(errors|throttled)<(\d*\.?\d+)%$`)
	timeObjective  = regexp.MustCompile(`^(?:(ttft|tpot)\.)?(?:mean|p(\d+(?:\.\d+)?))<(.+)$`)
)

// Parse reads objectives, and adds errors<0.1% unless one of them bounds errors.
func Parse(texts []string) ([]result.Objective, error) {
	var objectives []result.Objective
	for _, text := range texts {
		o, ok := parseOne(strings.ToLower(strings.Join(strings.Fields(text), "")))
		if !ok {
			return nil, fmt.Errorf("--slo %q is not an objective; write one like 'p99<150ms', 'mean<40ms', "+
				"'errors<1%%', 'throttled<0.1%%', 'ttft.p95<500ms' or 'tpot.p50<30ms', in quotes for the shell", text)
		}
		objectives = append(objectives, o)
	}
	if !slices.ContainsFunc(objectives, func(o result.Objective) bool { return o.Metric == result.MetricErrors }) {
		objectives = append(objectives, defaultErrors)
	}
	return objectives, nil
}

func parseOne(text string) (o result.Objective, ok bool) {
	if m := shareObjective.FindStringSubmatch(text); m != nil {
		percent, err := strconv.ParseFloat(m[2], 64)
		return result.Objective{Metric: result.Metric(m[1]), Share: percent / 100}, err == nil && percent <= 100
	}
	m := timeObjective.FindStringSubmatch(text)
	if m == nil {
		return o, false
	}
	o.Metric = result.MetricLatency
	if m[1] != "" {
		o.Metric = result.Metric(m[1])
	}
	var err error
	if digits := m[2]; digits != "" {
		if digits == "999" { // as the summary's key spells it
			digits = "99.9"
		}
		if o.Percentile, err = strconv.ParseFloat(digits, 64); err != nil || o.Percentile <= 0 || o.Percentile >= 100 {
			return o, false
		}
	}
	o.Limit, err = time.ParseDuration(m[3])
	return o, err == nil && o.Limit > 0
}
