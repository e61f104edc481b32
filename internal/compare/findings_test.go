package compare

import (
	"testing"

	"github.com/loadtest/loadtest/pkg/result"
)

func TestAnUnfitBaselineIsNamed(t *testing.T) {
	random := seeded(1)
	run := endpoint{night: 1}.run(random)
	against(run, run).want(t, result.Pass, "same_run: ")
	against(run, endpoint{rate: 50}.run(random)).want(t, result.Invalid, "not_comparable: ", "50 QPS")
}
