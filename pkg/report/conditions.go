package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

var routeNames = map[result.Route]string{
	result.Optimized: "route-optimized",
	result.Workspace: "through the workspace, sharing its limits",
	result.Direct:    "direct to the URL",
}

var arrivalNames = map[result.Arrivals]string{
	result.Poisson:    "open loop, Poisson arrivals",
	result.Even:       "open loop, even arrivals",
	result.ClosedLoop: "closed loop, so slow replies lower the rate",
	result.Replay:     "open loop, replayed arrivals",
}

func (s *source) conditionsSection() section {
	sec := section{Title: "Conditions"}
	if s.Target != nil {
		stateTarget(&sec, s.Target)
	}
	if s.Probe != nil {
		stateProbe(&sec, s.Probe)
	}
	if s.Payload != nil {
		statePayload(&sec, s.Payload)
	}
	if s.Plan != nil {
		s.statePlan(&sec)
	}
	if s.Client != nil {
		s.stateClient(&sec)
	}
	if m := s.run.Metrics; m != nil {
		sec.state("Its metrics", list(amount(m.Requests)+" requests in the minute from "+m.Minute.UTC().Format("15:04"),
			when(m.Concurrency > 0, "concurrency "+amount(m.Concurrency)), when(m.CPUPercent > 0, "CPU "+amount(m.CPUPercent)+"%"),
			when(m.MeanLatency > 0, "mean latency "+span(m.MeanLatency)), when(m.MeanModel > 0, "model "+span(m.MeanModel)),
			when(m.MeanQueue > 0, "queue "+span(m.MeanQueue))))
	}
	if !s.Start.IsZero() {
		sec.state("Started", list(moment(s.Start), when(s.run.Version != "", "loadtest "+s.run.Version)))
	}
	return sec
}

func stateTarget(sec *section, t *result.Target) {
	sec.state("Target", list(t.Name, when(t.Kind != result.PlainURL, strings.ReplaceAll(string(t.Kind), "_", " "))))
	sec.state("URL", t.URL)
	sec.state("Route", cmp.Or(routeNames[t.Route], string(t.Route)))
	sec.state("Sign-in", t.SignIn)
	if e := t.Endpoint; e != nil {
		sec.state("Endpoint", list("configuration "+strconv.FormatInt(e.ConfigVersion, 10), string(e.Task), when(e.Agent, "an agent"),
			when(e.Updating, "being updated"), when(e.UpdateFailed, "its last update failed"), when(e.InferenceTables, "inference tables on")))
		for _, entity := range e.Entities {
			sec.state("Serves", entityWords(entity))
		}
		for _, limit := range e.RateLimits {
			sec.state("Rate limit", list(when(limit.Calls > 0, whole(limit.Calls)+" calls"), when(limit.Tokens > 0, whole(limit.Tokens)+" tokens"))+
				" a minute, by "+limit.Key)
		}
	}
	if x := t.Index; x != nil {
		sec.state("Slow route", x.SlowRoute)
		sec.state("Index", list(counted(x.Rows, "row", "rows"), when(x.Dimension > 0, whole(x.Dimension)+" dimensions"),
			when(x.FullText, "full text only"), when(x.Embedder != "", "embedded by "+x.Embedder)))
		sec.state("Endpoint", list(x.Endpoint, when(!x.EndpointRead, "not readable"), when(x.StorageOptimized, "storage-optimized"),
			when(x.TargetQPS > 0, "target_qps "+whole(x.TargetQPS)), when(x.Scaling, "scaling"), when(x.Indexes > 0, counted(x.Indexes, "index", "indexes"))))
	}
}

func entityWords(e result.Entity) string {
	z := sizeOf(sizing.EntitySize{
		MinConcurrency: e.MinConcurrency, MaxConcurrency: e.MaxConcurrency,
		MinThroughput: e.MinThroughput, MaxThroughput: e.MaxThroughput, ModelUnits: e.ModelUnits,
	})
	return list(e.Name+when(e.Model != "", " ("+e.Model+when(e.Version != "", " version "+e.Version)+")"),
		e.WorkloadType, e.WorkloadSize, when(z.high > 0, z.unit+" "+z.String()),
		when(e.TrafficPercent < 100, whole(e.TrafficPercent)+"% of traffic"), when(e.ScaleToZero, "scales to zero"))
}

func stateProbe(sec *section, p *result.Probe) {
	sec.state("Probe", list(when(p.Latency > 0, "answered in "+span(p.Latency)), when(p.RoundTrip > 0, "network round trip "+span(p.RoundTrip)),
		when(p.Tokens != result.Tokens{}, whole(p.Tokens.Input)+" tokens in and "+whole(p.Tokens.Output)+" out")))
	sec.state("Cold start", when(p.ColdStart > 0, span(p.ColdStart)+", not part of the latencies"))
	sec.state("Update", when(p.UpdateWait > 0, "waited "+span(p.UpdateWait)+" for one to finish"))
	if t := p.Index; t != nil {
		sec.state("Index time", list(span(t.Response)+" in all", "search "+span(t.Search),
			when(t.Embedding > 0, "embedding "+span(t.Embedding)), when(t.Rerank > 0, "reranking "+span(t.Rerank))))
	}
}

func statePayload(sec *section, p *result.Payload) {
	if p.Bodies > 0 {
		sec.state("Payload", list(counted(p.Bodies, "body", "bodies"), when(p.Bodies > 1, whole(p.Distinct)+" distinct"),
			between(byteSize(p.MinBytes), byteSize(p.MaxBytes))+when(p.MinBytes != p.MaxBytes, " (median "+byteSize(p.MedianBytes)+")"),
			when(p.Rows > 0, amount(p.Rows)+" row"+when(p.Rows != 1, "s")+" a request"), when(p.TextQueries, "text queries"),
			when(p.PromptTokens > 0, "about "+amount(p.PromptTokens)+" prompt tokens"),
			when(p.MaxTokens > 0, "replies of up to "+amount(p.MaxTokens)+" tokens"), when(p.Streamed, "streamed")))
	}
	sec.state("Synthetic", p.Synthetic)
	for _, file := range p.Files {
		sec.state("File", list(file.Name+": "+file.ReadAs, when(len(p.Files) > 1, "weight "+amount(file.Weight))))
	}
	if t := p.Trace; t != nil {
		sec.state("Trace", list(whole(t.Requests)+" requests over "+span(t.Span), whole(t.Logged)+" logged",
			when(t.Unlogged > 0, whole(t.Unlogged)+" without a body"), "speed "+amount(t.Speed)+"x",
			"baseline "+amount(t.BaselineQPS)+" QPS", "peak "+amount(t.PeakQPS)+" QPS", "burstiness "+amount(t.Burstiness)))
	}
}

func (s *source) statePlan(sec *section) {
	p := s.Plan
	if g := p.Goal; g.PeakQPS > 0 {
		goal := []string{"peak " + amount(g.PeakQPS) + " QPS", when(g.BaselineQPS > 0, "baseline "+amount(g.BaselineQPS)+" QPS"),
			when(g.Burstiness > 1, "burstiness "+amount(g.Burstiness))}
		for _, objective := range p.Objectives {
			goal = append(goal, objective.String())
		}
		sec.state("Goal", list(goal...))
	}
	var overrides []string
	for _, name := range slices.Sorted(maps.Keys(p.Goal.Overrides)) {
		overrides = append(overrides, name+" = "+exact(p.Goal.Overrides[name]))
	}
	sec.state("Overrides", list(overrides...))
	if s.Figures != nil || len(s.Steps) > 0 {
		sec.state("Load", list(cmp.Or(arrivalNames[p.Arrivals], string(p.Arrivals)), "seed "+strconv.FormatUint(p.Seed, 10)))
	}
}

func (s *source) stateClient(sec *section) {
	c := s.Client
	connection := list(c.Protocol, when(c.Proxy, "through a proxy"), when(c.Addresses > 1, "over "+whole(c.Addresses)+" addresses"))
	machine := list(c.Host, c.Platform, when(c.Cores > 0, counted(c.Cores, "core", "cores")))
	if f := s.Figures; f != nil {
		connection = list(connection, when(f.Connections > 0, "up to "+counted(f.Connections, "connection", "connections")),
			when(f.Connections > 0, amount(f.DialsPerSecond)+" new a second"),
			when(s.FiguresOf == "", byteSize(f.BytesOut)+" sent, "+byteSize(f.BytesIn)+" received"))
		machine = list(machine, when(f.CPUCores > 0, amount(f.CPUCores)+" of them busy"),
			when(c.Timeout > 0, "timeout "+span(c.Timeout)), when(c.MaxInFlight > 0, "at most "+whole(c.MaxInFlight)+" in flight"))
	}
	sec.state("Connection", connection)
	sec.state("Client", machine)
}

func (s *source) shardsSection() section {
	t := table{Columns: append([]column{words("Shard"), words("Host")}, numbers("Late by", "Clock skew", "Send lag p99")...)}
	for _, shard := range s.Shards {
		t.add(strconv.Itoa(shard.Index)+"/"+strconv.Itoa(shard.Of), shard.Host, span(shard.Late),
			when(shard.Skew != 0, span(shard.Skew)), millis(result.Millis(shard.SendLagP99)))
	}
	sec := section{Title: "Shards"}
	sec.add(t)
	return sec
}
