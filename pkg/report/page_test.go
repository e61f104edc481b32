//go:build interop

package report

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this folder")

type screen struct {
	name, scheme string
	width        int
}

var desktop, darkPhone = screen{"desktop", "light", 1200}, screen{"phone", "dark", 360}

func (b *browser) use(t testing.TB, s screen) {
	t.Helper()
	b.do(t, "Emulation.setDeviceMetricsOverride", params{"width": s.width, "height": 800, "deviceScaleFactor": 1, "mobile": s == darkPhone})
	b.do(t, "Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": s.scheme}}})
}

// inspection counts a chart as drawn if it has coloured pixels other than an objective's red: axes are grey.
const inspection = `({
  Width: document.documentElement.scrollWidth,
  Text: document.body.innerText,
  Foreign: document.querySelectorAll("img, a, iframe").length,
  Dark: parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4)) < 128,
  Drawn: [...document.querySelectorAll("canvas")].filter(canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, i) => i % 4 === 0 && data[i + 3] > 200 && Math.abs(red - data[i + 2]) > 50 && red !== 198 && red !== 255);
  }).length,
})`

type inspected struct {
	Width, Foreign, Drawn int
	Text                  string
	Dark                  bool
}

func (b *browser) wantQuiet(t *testing.T) {
	t.Helper()
	for _, event := range b.events {
		switch event.Method {
		case "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening":
			t.Errorf("%s: %s", event.Method, event.Params)
		}
	}
	if n := b.count("Network.requestWillBeSent"); n != 1 {
		t.Errorf("%d requests, where the page itself is the only one", n)
	}
}

func (b *browser) save(t *testing.T, name, method string, p params) {
	t.Helper()
	data := call[struct{ Data []byte }](t, b, method, p).Data
	if *screenshots != "" {
		if err := os.WriteFile(filepath.Join(*screenshots, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPageInChromium(t *testing.T) {
	b := startBrowser(t)
	for _, page := range []struct {
		name    string
		fixture func() fixture
		charts  int
		text    string
	}{
		{"size", sizeRun, 6, "32 to 104"},
		{"spike", spikeRun, 6, "Too many requests are waiting."},
		{"compare", comparedRun, 1, "regressed"},
		{"nothing", nothingWorked, 2, "no such column"},
		{"hostile", hostileRun, 8, "</script><img src=x onerror=alert(1)>"},
		{"long", eightHours, 4, "each 60 s"},
	} {
		html := page.fixture().written(t, HTML)
		for _, screen := range []screen{desktop, darkPhone} {
			t.Run(page.name+" on a "+screen.name, func(t *testing.T) {
				b.use(t, screen)
				b.open(t, html)
				got := evaluate[inspected](t, b, inspection)
				if got.Width > screen.width {
					t.Errorf("the page is %d px wide on a screen of %d", got.Width, screen.width)
				}
				if got.Drawn != page.charts || got.Foreign != 0 || got.Dark != (screen.scheme == "dark") {
					t.Errorf("%d charts of %d are drawn, %d elements were injected, dark is %t", got.Drawn, page.charts, got.Foreign, got.Dark)
				}
				if !strings.Contains(got.Text, page.text) {
					t.Errorf("no %q in:\n%s", page.text, got.Text)
				}
				// Pointing at a chart runs the code that fills its legend.
				legend := evaluate[string](t, b, `(async () => {
				  const over = document.querySelector(".u-over"), box = over.getBoundingClientRect();
				  for (const type of ["mouseenter", "mousemove"]) over.dispatchEvent(new MouseEvent(type, { clientX: box.x + box.width / 2, clientY: box.y + 9 }));
				  await new Promise(requestAnimationFrame);
				  return document.querySelector(".u-legend").innerText;
				})()`)
				if !strings.Contains(legend, " ms") && !strings.Contains(legend, " QPS") {
					t.Errorf("the legend gives no value: %q", legend)
				}
				b.wantQuiet(t)
				if *screenshots != "" {
					b.save(t, page.name+"-"+screen.name+".png", "Page.captureScreenshot", params{"captureBeyondViewport": true})
				}
			})
		}
	}

	t.Run("printed from a dark phone", func(t *testing.T) {
		b.use(t, darkPhone)
		b.open(t, sizeRun().written(t, HTML))
		evaluate[bool](t, b, `addEventListener("beforeprint", () => { globalThis.onPaper = getComputedStyle(document.documentElement).backgroundColor }), true`)
		b.save(t, "size.pdf", "Page.printToPDF", params{})
		if got := evaluate[string](t, b, "onPaper"); got != "rgb(255, 255, 255)" {
			t.Errorf("the paper is %s", got)
		}
		b.settle(t)
		if got := evaluate[inspected](t, b, inspection); !got.Dark || got.Drawn != 6 || got.Width > darkPhone.width {
			t.Errorf("after printing, dark is %t, %d charts are drawn and the width is %d", got.Dark, got.Drawn, got.Width)
		}
		b.wantQuiet(t)
	})
}

func BenchmarkOpenEightHours(b *testing.B) {
	chromium, page := startBrowser(b), eightHours().written(b, HTML)
	chromium.use(b, desktop)
	for b.Loop() {
		chromium.open(b, page)
	}
}
