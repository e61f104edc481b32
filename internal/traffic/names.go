package traffic

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

var (
	// selectors are the parts of a query that pick series, such as {code="200"}, and say nothing of what is measured.
	selectors  = regexp.MustCompile(`\{[^}]*\}|\[[^\]]*\]|\bby *\([^)]*\)`)
	wordStarts = regexp.MustCompile(`([a-z])([A-Z])`)
	perMin     = regexp.MustCompile(`(?i)(/|per)[ _]?min(ute)?`)
	wordRuns   = regexp.MustCompile(`[a-z0-9]+`)
)

// words splits request_count, RequestCount and "Request count" alike.
func words(name string) []string {
	name = wordStarts.ReplaceAllString(selectors.ReplaceAllString(name, " "), "$1 $2")
	return wordRuns.FindAllString(strings.ToLower(name), -1)
}

// vocabulary is a set of words.
type vocabulary []string

func (v vocabulary) has(word string) bool { return slices.Contains(v, word) }

// inName reports whether a name has any of the words.
func (v vocabulary) inName(name string) bool { return slices.ContainsFunc(words(name), v.has) }

// isName reports whether a name is one of the words, whatever its case and separators.
func (v vocabulary) isName(name string) bool { return v.has(strings.Join(words(name), "")) }

func vocabularyOf(text string) vocabulary { return strings.Fields(text) }

var (
	timeWords = vocabularyOf("time timestamp ts datetime date epoch unix at start bucket window interval period " +
		"second minute hour day t")
	// bodyNames are never quoted or kept.
	bodyNames = vocabularyOf("request response")
	// requestNames are columns that only a table with one row for each request has.
	requestNames = vocabularyOf("request response samplingfraction databricksrequestid clientrequestid requestid " +
		"invocationid traceid executiondurationms executiontimems")

	requestWords = vocabularyOf("requests request reqs req queries calls invocations hits")
	countWords   = vocabularyOf("count cnt n num number sum")
	// amountWords say that a column is the traffic, and plainWords may stand beside them.
	amountWords = slices.Concat(requestWords, countWords,
		vocabularyOf("qps rps tps qpm rpm value rate traffic throughput total"))
	plainWords = vocabularyOf("of per s sec second m minute h hr hour http all 1")
	totalNames = vocabularyOf("total all sum overall")

	// labelWords name numbers that tell series apart, and otherWords numbers that are no amount of requests.
	labelWords = vocabularyOf("status code id version port shard")
	otherWords = vocabularyOf("latency duration elapsed ms millis time timestamp date bytes size length token tokens " +
		"p50 p75 p90 p95 p99 quantile percentile cpu gpu memory mem percent percentage pct ratio fraction " +
		"utilization concurrency replicas cost unnamed index year month week weekday")
	statisticWords = vocabularyOf("min minimum max maximum avg average mean median peak")
)

// namesTraffic reports a name that says requests and nothing more, such as request_count or "req/s".
func namesTraffic(name string) bool {
	name = perMin.ReplaceAllString(name, " per minute") // so that it is not taken for a minimum
	return amountWords.inName(name) && !bodyNames.isName(name) &&
		!slices.ContainsFunc(words(name), func(w string) bool { return !amountWords.has(w) && !plainWords.has(w) })
}

// namesOther reports the name of something that is measured beside traffic, such as latency.
func namesOther(name string) bool {
	if counter.MatchString(name) && !strings.Contains(name, "quantile") { // as in rate(request_duration_count[5m])
		return false
	}
	return name == "" || otherWords.inName(name) || namesLabel(name) || !namesTraffic(name) && timeWords.isName(name)
}

// namesLabel reports status_code, but not status=200, which is one series.
func namesLabel(name string) bool {
	all := words(name)
	return len(all) > 0 && labelWords.has(all[len(all)-1])
}

// A measure is what a number counts: the requests in a fixed time, or in each interval.
type measure struct {
	// per is the fixed time. It is zero for a count, and where the measure is unknown.
	per   time.Duration
	count bool
	// guessed marks a count that is only called "requests", which a chart of rates may be too.
	guessed bool
}

func (m measure) known() bool { return m.per > 0 || m.count }

func (m measure) String() string {
	if m.count {
		return "requests in each interval"
	}
	return "requests per " + strings.TrimPrefix(Length(m.per), "1 ")
}

var (
	counter    = regexp.MustCompile(`\b(i?rate|increase)\(\w*(_count|_total)\b`)
	rateQuery  = regexp.MustCompile(`(?i)\b(i?rate|as_rate|per_second)\(`)
	increaseOf = regexp.MustCompile(`\bincrease\(.*\[(\w+)\]`)
	arithmetic = regexp.MustCompile(`[*/] *\d|\d *\*`)
	perTime    = regexp.MustCompile(`\b(?:per (s|sec|second|m|min|minute|h|hr|hour)|(?:[qrtc]|req|o)p([sm]))\b`)
	timeUnits  = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour}
)

// measureOf reads the unit from a column's name, a series' query, or what follows the number in a cell.
func measureOf(text string) measure {
	if arithmetic.MatchString(selectors.ReplaceAllString(text, "")) {
		return measure{} // rate(x) * 60 is no longer per second
	}
	all := words(strings.ReplaceAll(text, "/", " per "))
	if match := perTime.FindStringSubmatch(strings.Join(all, " ")); match != nil {
		return measure{per: timeUnits[(match[1] + match[2])[0]]}
	}
	if match := increaseOf.FindStringSubmatch(text); match != nil {
		window, _ := model.ParseDuration(match[1]) // what is not a duration leaves the measure unknown
		return measure{per: time.Duration(window)}
	}
	switch {
	case rateQuery.MatchString(text):
		return measure{per: time.Second}
	case slices.Contains(all, "rate") || slices.Contains(all, "per") ||
		statisticWords.inName(text) && !strings.Contains(text, "as_count"):
		return measure{}
	case slices.Contains(all, "count") || slices.Contains(all, "cnt"):
		return measure{count: true}
	case namesTraffic(text) && (requestWords.inName(text) || countWords.inName(text)):
		return measure{count: true, guessed: true}
	}
	return measure{}
}
