package target

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestStatedPricesAreKept(t *testing.T) {
	for description, want := range map[string][4]float64{
		`{"max_provisioned_throughput":1940,"min_dbus":24.0,"max_dbus":48.0}`:                        {24, 48, 0, 0},
		`{"foundation_model":{"price":"42.5","input_price":"14","price_unit":"DBUs per 1M tokens"}}`: {0, 0, 14, 42.5},
		`{"foundation_model":{"price":"42.5","input_price":"14","price_unit":"DBUs per hour"}}`:      {},
		`{"price":3,"input_price":1}`:                                       {0, 0, 1, 3},
		`{"min_dbus":-1,"max_dbus":"Inf","price":"NaN","input_price":true}`: {},
	} {
		e := describeEntity(gjson.Parse(description), 100)
		if got := [4]float64{e.MinDBU, e.MaxDBU, e.InputDBU, e.OutputDBU}; got != want {
			t.Errorf("%s: got %v, want %v", description, got, want)
		}
	}
}
