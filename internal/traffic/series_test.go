package traffic

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// Each export says the same: 60, 120 and 72,000 requests in the first three minutes of a Monday.
var exports = map[string]string{
	"rates":            byMinute("time,qps", "@,1", "@,2", "@,1200"),
	"per minute":       byMinute("time,requests_per_min", "@,60", "@,120", "@,72000"),
	"SQL editor":       byMinute("request_time,count(1),avg_latency_ms", "@,60,5", "@,120,6", `@,"72,000",7`),
	"beside errors":    byMinute("minute,errors,Requests", "@,1,60", "@,2,120", "@,3,72000"),
	"pandas' index":    byMinute(",ts,rps", "0,@,1", "1,@,2", "2,@,1200"),
	"Grafana":          "\ufeffsep=,\r\n" + byMinute(`"Time","ranker"`, "@,1 req/s", "@,2.00 req/s", "@,1.2K req/s"),
	"Grafana, Germany": byMinute("Time;ranker", "@;1,00 req/s", "@;2 req/s", "@;1,20 K req/s"),
	"by status":        byMinute("Time,200,500", "@,1 req/s,", "@,1.5 req/s,0.5 req/s", "@,1.2K req/s,"),
	"same names":       byMinute("Time,pod,pod", "@,1 rps,0 rps", "@,1 rps,1 rps", "@,600 rps,600 rps"),
	"named total":      byMinute("Time,a,Total", "@,1 rps,1 rps", "@,1 rps,2 rps", "@,6 rps,1200 rps"),
	"unnamed total": byMinute("Time,a,b,c", "@,1 rps,1 rps,0 rps", "@,1 rps,2 rps,1 rps",
		"@,1K rps,1.2K rps,200 rps"),
	"PromQL":          byMinute(`Time,sum(rate(http_duration_seconds_count{code=200}[5m]))`, "@,1", "@,2", "@,1200"),
	"PromQL's window": byMinute(`Time,increase(hits_total[5m])`, "@,300", "@,600", "@,360000"),
	"date and time":   table("date,time,qps", monday, time.Minute, "2006-01-02,15:04", "@,1", "@,2", "@,1200"),
	"start and end": "end,start,qps\n2026-06-01 00:01,2026-06-01 00:00,1\n" +
		"2026-06-01 00:02,2026-06-01 00:01,2\n2026-06-01 00:03,2026-06-01 00:02,1200",
	"Spark's window": byMinute("window,count(1)", `"{""start"":""@"",""end"":""2026-06-01 00:01:00""}",60`,
		`"{""start"":""@"",""end"":""2026-06-01 00:02:00""}",120`,
		`"{""start"":""@"",""end"":""2026-06-01 00:03:00""}",72000`),
	"zones, reversed": "time,qps\n2026-05-31 17:02:00 PDT,1200\n" +
		"2026-06-01T05:31:00+05:30,2\n2026-06-01T00:00:00Z,1\n1780272000,1",
	"late scrapes": "time,qps\n1780272000,1\n1780272060.2,2\n1780272120.1,1200",
	"Datadog": "query,group,time,value\n" + strings.ReplaceAll(
		"Q,host:a,2026-06-01T00:00:00Z,60\nQ,host:a,2026-06-01T00:01:00Z,60\n"+
			"Q,host:b,2026-06-01T00:01:00Z,60\nQ,host:b,2026-06-01T00:02:00Z,72000\n", "Q",
		"sum:hits{*} by {host}.as_count()"),
	"Datadog's API": `{"series":[{"expression":"sum:hits{*}.as_rate()",` +
		`"pointlist":[[1780272000000.0,1],[1780272060000.0,2],[1780272120000.0,1200]]}]}`,
	"CloudWatch": table("Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/ApplicationELB "+
		"RequestCount\nLabel,RequestCount",
		monday, time.Minute, "2006/01/02 15:04:05", "@,60", "@,120", "@,72000"),
	"CloudWatch's API": `{"Label":"RequestCount","Datapoints":[{"Timestamp":"2026-06-01T00:02:00+00:00","Sum":72000.0},
		{"Timestamp":"2026-06-01T00:00:00+00:00","Sum":60.0},{"Timestamp":"2026-06-01T00:01:00+00:00","Sum":120.0}]}`,
	"CloudWatch's other API": `{"MetricDataResults":[{"Id":"m1","Label":"RequestCount",` +
		`"Timestamps":["2026-06-01T00:02:00Z","2026-06-01T00:01:00Z","2026-06-01T00:00:00Z"],` +
		`"Values":[72000,120,60]}]}`,
	"JSON Lines": byMinute("", `{"t":"@","qps":1}`, `{"qps":2,"t":"@"}`, `{"t":"@","qps":"1200","p99":3}`),
	"pandas": `{"time":{"0":1780272000000,"1":1780272060000,"2":1780272120000},` +
		`"qps":{"0":1,"1":2,"2":1200}}`,
	"counts of samples": byMinute("time,count,sampling_fraction", "@,6,0.1", "@,12,0.1", "@,720,0.01"),
	"by " +
		"code": "time,status_code,count\n1780272000,200,60\n1780272060,200,60\n1780272060,500,60\n1780272120,200,72000",
}

func TestGuessesAboutAnExportAreFindings(t *testing.T) {
	for code, text := range map[string]string{
		"traffic_series_added":   exports["by status"],
		"traffic_repeated_times": "time,qps\n1780272000,1\n1780272060,1\n1780272060,2\n1780272120,1200",
	} {
		got, findings := mustRead(t, text, "")
		wantCounts(t, got, time.Minute, 60, 120, 72000)
		if _, plain := mustRead(t, exports["rates"], ""); !hasFinding(findings, code) || hasFinding(plain, code) {
			t.Errorf("want %s in %v, and not in %v", code, findings, plain)
		}
	}
}

func TestExports(t *testing.T) {
	for name, text := range exports {
		t.Run(name, func(t *testing.T) {
			got, findings := mustRead(t, text, "")
			wantCounts(t, got, time.Minute, 60, 120, 72000)
			if !got.Start.Equal(monday) || got.Exact {
				t.Errorf("it starts at %v, and exact is %v", got.Start, got.Exact)
			}
			if !hasFinding(findings, "traffic_coarse") || !hasFinding(findings, "traffic_hides_throttling") {
				t.Errorf("the limits are not stated: %v", findings)
			}
		})
	}
}

// A finding is saved with the run, whose traffic may be scaled afterwards.
func TestFindingsOnTheLimitsQuoteNoRate(t *testing.T) {
	if _, findings := mustRead(t, exports["rates"], ""); strings.Contains(fmt.Sprint(findings), "1200") {
		t.Errorf("got %v", findings)
	}
}

func TestUnitFlagSettlesWhatTheHeaderLeavesOpen(t *testing.T) {
	for _, header := range []string{"value", "ranker", "rate", "Request", "Requests", "rate(x[5m]) * 60", "Average"} {
		text := byMinute("time,"+header, "@,1.5", "@,3")
		if _, _, err := read(text, ""); err == nil || !strings.Contains(err.Error(), "--traffic-unit qps|count") {
			t.Errorf("%s gave %v", header, err)
		}
		got, _ := mustRead(t, text, QPS)
		wantCounts(t, got, time.Minute, 90, 180)
		got, _ = mustRead(t, text, Count)
		wantCounts(t, got, time.Minute, 1.5, 3)
	}
}

func TestRefusals(t *testing.T) {
	var rising []string
	for i := range 50 {
		rising = append(rising, fmt.Sprint("@,", 100*i))
	}
	for _, c := range []struct {
		text string
		unit Unit
		want string
	}{
		{"", "", "two or more different times"},
		{byMinute("time,qps", "@,1"), "", "two or more different times"},
		{byMinute("time,qps", "@,0", "@,0"), "", "no request in the 2 min"},
		{byMinute("time,qps", "@,1", "@,-2"), "", `row 2 of the data: "-2" in the column "qps"`},
		{byMinute("time,qps", "@,1", "@,2", "@,fast"), "", `"fast" in the column`},
		{byMinute("time,qps", "@,1", "@,2", "noon,3"), "", `the time "noon" is not a timestamp`},
		{byMinute("time,value", "@,1 ms", "@,2 ms"), QPS, "not a number of requests"},
		{byMinute("time,qps", "@,1", "@,2"), Count, "leave out --traffic-unit count"},
		{byMinute("time,p99 latency", "@,1", "@,2"), "", "none of the columns (p99 latency) holds requests"},
		{byMinute("time,min_qps,max_qps", "@,1,2", "@,2,3"), "", "not parts that add up"},
		{byMinute("time,qps,requests", "@,1,60", "@,2,120"), "", "not parts that add up"},
		{byMinute("time,a,b", "@,1 rps,60", "@,2 rps,120"), "", "do not all state the same unit"},
		{byMinute("time,http_requests_total", rising...), "", "running total"},
		{byMinute("time;qps", "@;1,200", "@;1,300"), "", "decimal mark or a mark between thousands"},
		{byMinute("time,qps", "@,1", "", "", "", "", "@,1", "@,1"), "", "too many to fill in"},
		{byMinute("time,request_id", "@,a", "@,b"), QPS, "--traffic-unit does not apply"},
		{"host,qps\na,1\nb,2", "", "none of the columns (host, qps) holds times"},
		{"time,qps\n03/04/2026 10:00,1\n03/04/2026 10:01,2", "", "day or the month first"},
		{"time,qps\n1780272000,1\n1780272007,1\n1780272100,1\n1780272133,1", "", "not evenly spaced"},
		{"time,count\n1780272000,1\n1780272000,2\n1780272060,3\n1780272060,4", "", "no column tells them apart"},
		{"time,count\n2024-01-01,1\n2024-01-02,1\n2026-01-01,1", "", "over the limit of 400 days"},
		{"time\n2024-01-01T00:00:01Z\n2026-01-01T00:00:00Z", "", "over the limit of 400 days"},
	} {
		if _, _, err := read(c.text, c.unit); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.text, err, c.want)
		}
	}
}

func TestGaps(t *testing.T) {
	for _, c := range []struct {
		text, finding string
		want          []float32
	}{
		{byMinute("time,count", "@,5", "@,6", "", "@,8"), "traffic_gaps", []float32{5, 6, 0, 8}},
		{byMinute("time,count", "@,5", "@,6", "@,", "@,8"), "traffic_gaps_filled", []float32{5, 6, 8, 8}},
		{byMinute("time,rpm", "@,5", "@,9", "", "@,8"), "traffic_gaps_filled", []float32{5, 9, 9, 8}},
		{byMinute("time,rpm", "@,NaN", "@,9", "@,8"), "traffic_gaps_filled", []float32{9, 9, 8}},
		{byMinute("time,a rpm,b rpm", "@,1,10", "@,2,", "@,3,20"), "traffic_gaps_filled", []float32{11, 22, 23}},
		{byMinute("time,count", "@,1", "", "", "@,2", "@,3", "", "", "@,4"), "traffic_gaps",
			[]float32{1, 0, 0, 2, 3, 0, 0, 4}},
	} {
		got, findings := mustRead(t, c.text, "")
		if wantCounts(t, got, time.Minute, c.want...); !hasFinding(findings, c.finding) {
			t.Errorf("%q gave %v", c.text, findings)
		}
	}
}

func TestLongGapKeepsTheDailyPeak(t *testing.T) {
	var rows []string
	var want []float32
	for hour := range 72 {
		count := 1 + 99*(hour%24/12)*(1-hour%24/15) // 100 from noon to three
		rows, want = append(rows, fmt.Sprint("@,", count)), append(want, float32(count))
	}
	clear(rows[34:42])
	got, _ := mustRead(t, table("time,requests per hour", monday, time.Hour, time.RFC3339, rows...), "")
	wantCounts(t, got, time.Hour, want...)
}

func TestChangesOfClocksLoseNothing(t *testing.T) {
	// New York's clocks change at these instants, from the first offset to the second.
	for _, c := range []struct {
		at            time.Time
		before, after int
	}{
		{time.Date(2026, 3, 8, 7, 0, 0, 0, time.UTC), -5, -4},
		{time.Date(2026, 11, 1, 6, 0, 0, 0, time.UTC), -4, -5},
	} {
		for layout, hours := range map[string]int{time.RFC3339: 48, time.DateTime: 48 + c.after - c.before} {
			text := "time,count\n"
			for minute := -24 * 60; minute < 24*60; minute += 5 {
				offset := c.before
				if minute >= 0 {
					offset = c.after
				}
				text += c.at.Add(time.Duration(minute)*time.Minute).In(time.FixedZone("", offset*3600)).Format(layout) +
					",7\n"
			}
			got, _ := mustRead(t, text, "")
			wantCounts(t, got, 5*time.Minute, slices.Repeat([]float32{7}, 12*hours)...)
		}
	}
}

func TestDayAndMonthAreToldApartByTheRunOfDays(t *testing.T) {
	for _, layout := range []string{"1/2/2006 15:04", "02/01/2006 15:04", "02.01.2006 15:04"} {
		got, _ := mustRead(t, table("time,count", monday, 12*time.Hour, layout, "@,1", "@,2", "@,3"), "")
		if wantCounts(t, got, 12*time.Hour, 1, 2, 3); !got.Start.Equal(monday) {
			t.Errorf("%s starts at %v", layout, got.Start)
		}
	}
}

func TestOrderZonesAndRepeatsChangeNothing(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		steps := []time.Duration{time.Second, 15 * time.Second, time.Minute, time.Hour}
		step := rapid.SampledFrom(steps).Draw(r, "step")
		var rows []string
		var want []float32
		for i, count := range rapid.SliceOfN(rapid.IntRange(1, 1e6), 2, 40).Draw(r, "counts") {
			want = append(want, float32(count))
			for range rapid.IntRange(1, 2).Draw(r, "copies") {
				zone := time.FixedZone("", 1800*rapid.IntRange(-24, 24).Draw(r, "zone"))
				rows = append(rows, fmt.Sprint(monday.Add(time.Duration(i)*step).In(zone).Format(time.RFC3339), ",",
					count))
			}
		}
		got, _ := mustRead(t, "time,count\n"+strings.Join(rapid.Permutation(rows).Draw(r, "order"), "\n"), "")
		wantCounts(t, got, step, want...)
	})
}

// FuzzRead holds that whatever is accepted is traffic that a run can save.
func FuzzRead(f *testing.F) {
	for _, text := range exports {
		f.Add(text, false)
	}
	f.Add("request_time,sampling_fraction\n1780272000.001,0.5\n1780272001.5,", false)
	f.Add("Id,m1\nLabel,Request", false)
	f.Add(byMinute("time,value", "@,1", "@,", "@,3"), true)
	f.Fuzz(func(t *testing.T, text string, asCount bool) {
		got, _, err := read(text, map[bool]Unit{true: Count}[asCount])
		if err != nil {
			return
		}
		bad := func(count float32) bool { return !(count >= 0 && count <= 1.01*mostRequests) }
		if got.Interval <= 0 || got.Span() > 2*MaxSpan || got.Requests() == 0 || slices.ContainsFunc(got.Counts, bad) {
			t.Fatalf("%q gave %d intervals of %v with %v requests", text, len(got.Counts), got.Interval, got.Requests())
		}
	})
}
