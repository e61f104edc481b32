package result

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func runWithTraffic(counts ...float32) *Run {
	run := steadyRun(5, time.Second)
	run.Plan.Goal.Growth = 1.5
	run.Traffic = &Traffic{
		Source: "week.csv", Start: time.Unix(1_800_000_000, 0).UTC(), Interval: time.Minute, Counts: counts,
		ReadAs: "rates",
	}
	return run
}

func trafficPath(t *testing.T, dir string) string {
	t.Helper()
	paths := must(filepath.Glob(filepath.Join(dir, "traffic-*.bin")))
	equal(t, "files of traffic", len(paths), 1)
	return paths[0]
}

func TestTrafficIsSavedSmallAndOpensWhole(t *testing.T) {
	counts := make([]float32, 100_000)
	for i := range counts {
		counts[i] = float32(i * i % 7)
	}
	counts[3] = 0.125
	run := runWithTraffic(counts...)
	dir := save(t, run)
	opened := must(Open(dir))
	equal(t, "same traffic", opened.Traffic.same(run.Traffic), true)
	equal(t, "words", opened.Traffic.Source+opened.Traffic.ReadAs, "week.csvrates")
	equal(t, "growth", opened.Plan.Goal.Growth, 1.5)
	equal(t, "under a byte for each count", must(os.Stat(trafficPath(t, dir))).Size() < int64(len(counts)), true)
}

func TestTrafficIsWrittenOnceAndReplacedWhole(t *testing.T) {
	run, folder := runWithTraffic(1, 2, 3), must(Create(t.TempDir()))
	check(t, folder.Save(run))
	first := must(os.Stat(trafficPath(t, folder.Dir())))
	check(t, folder.Save(run))
	equal(t, "same file", os.SameFile(first, must(os.Stat(trafficPath(t, folder.Dir())))), true)

	check(t, folder.Save(runWithTraffic(4, 5)))
	trafficPath(t, folder.Dir())
	opened := must(Open(folder.Dir())).Traffic
	equal(t, "requests", opened.Requests(), 9)
	equal(t, "span", opened.Span(), 2*time.Minute)
}

func TestDamagedTrafficIsRefused(t *testing.T) {
	for want, damage := range map[string]func(dir string){
		"fails its checksum": func(dir string) { edit(t, trafficPath(t, dir), func(s string) string { return s[1:] }) },
		"traffic-":           func(dir string) { check(t, os.Remove(trafficPath(t, dir))) },
		"3 intervals of -1m": func(dir string) {
			edit(t, filepath.Join(dir, runFile), replace(`"interval_ns":`, `"interval_ns":-`))
		},
	} {
		dir := save(t, runWithTraffic(1, 2, 3))
		damage(dir)
		_, err := Open(dir)
		refused(t, err, want)
	}
	for _, count := range []float32{-1, float32(math.NaN()), float32(math.Inf(1))} {
		refused(t, must(Create(t.TempDir())).Save(runWithTraffic(count)), "impossible count")
	}
}

func TestShardsMergeOnlyWithTheSameTraffic(t *testing.T) {
	shard := func(index int, counts ...float32) string {
		run := runWithTraffic(counts...)
		run.Shards = []Shard{{Index: index, Of: 2}}
		return save(t, run)
	}
	merged := must(Open(save(t, must(OpenMerged(shard(0, 1, 2), shard(1, 1, 2))))))
	equal(t, "counts are not added", slices.Equal(merged.Traffic.Counts, []float32{1, 2}), true)
	_, err := OpenMerged(shard(0, 1, 2), shard(1, 1, 3))
	refused(t, err, "in its traffic")
}
