package traffic

import (
	"cmp"
	"errors"

	"github.com/tidwall/gjson"
)

// Document takes what the APIs of CloudWatch, Datadog and Prometheus answer: one JSON value that holds whole series.
func (t *Table) Document(doc gjson.Result) (taken bool, err error) {
	var rows [][]string
	add := func(series string, at, value gjson.Result) {
		rows = append(rows, []string{series, cmp.Or(at.Str, at.Raw), cmp.Or(value.Str, value.Raw)})
	}
	for _, point := range doc.Get("Datapoints").Array() {
		if !point.Get("Sum").Exists() {
			return true, errors.New("only CloudWatch's Sum counts requests; export it with --statistics Sum")
		}
		add(doc.Get("Label").Str, point.Get("Timestamp"), point.Get("Sum"))
	}
	for _, series := range doc.Get("MetricDataResults").Array() {
		times, values := series.Get("Timestamps").Array(), series.Get("Values").Array()
		if len(times) != len(values) {
			return true, errors.New("a series has more or fewer Values than Timestamps; export it again")
		}
		for i := range times {
			add(series.Get("Id").Str+" "+series.Get("Label").Str, times[i], values[i])
		}
	}
	for _, api := range []struct{ series, name, points string }{
		{"series", "expression", "pointlist"}, // Datadog
		{"data.result", "metric", "values"},   // Prometheus
	} {
		for _, series := range doc.Get(api.series).Array() {
			name := series.Get(api.name).String()
			for _, pair := range series.Get(api.points).Array() {
				add(name, pair.Get("0"), pair.Get("1"))
			}
		}
	}
	if len(rows) == 0 {
		return false, nil
	}
	_, err = t.Header([]string{"series", "time", "value"}, 0)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = t.Row(rows[i])
	}
	return true, err
}
