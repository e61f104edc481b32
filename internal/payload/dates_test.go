package payload

import (
	"strings"
	"testing"
)

func TestStatedOrderHoldsForEverySeparator(t *testing.T) {
	var cases []fileCase
	for order, want := range map[string]string{"month-first": "2024-03-04", "day-first": "2024-04-03"} {
		for _, separator := range []string{"/", "-", ".", " ", ". "} {
			for _, form := range []string{"03/04/2024", "3/4/2024", "03/04/24"} {
				for clock, iso := range map[string]string{"": "", "1:05 PM": "T13:05:00"} {
					cell := strings.TrimSpace(strings.ReplaceAll(form, "/", separator) + " " + clock)
					cases = append(cases, fileCase{name: order + " " + cell, file: "a.csv",
						text:    "d,x\n" + cell + ",1\n",
						options: Options{ColumnTypes: []string{"d=" + order}},
						bodies:  split(`"d","x"`, `"`+want+iso+`",1`)})
				}
			}
		}
	}
	runCases(t, cases)
}

func TestOrderOfDatesFromTheirCells(t *testing.T) {
	runCases(t, []fileCase{
		{name: "dots", file: "a.csv", text: "d\n03.04.2024\n", bodies: split(`"d"`, `"2024-04-03"`)},
		{name: "dots with the month first", file: "a.csv", text: "d\n03.04.2024\n03.25.2024\n",
			bodies: split(`"d"`, `"2024-03-04"`, `"2024-03-25"`)},
		{name: "versions", file: "a.csv", text: "v\n1.2.10\n", bodies: split(`"v"`, `"1.2.10"`),
			finding: "payload_column_type"},
		{name: "dashes", file: "a.csv", text: "d\n03-04-2024\n", refusal: "d=day-first"},
		{name: "against the stated order", file: "a.csv", text: "d\n25.03.2024\n",
			options: Options{ColumnTypes: []string{"d=month-first"}}, refusal: "is not a date"},
	})
}
