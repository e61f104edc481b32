// Draws the charts that the page carries as JSON. Every figure in them is computed beforehand.
(() => {
  "use strict";
  const root = document.documentElement;
  const color = name => getComputedStyle(root).getPropertyValue("--" + name).trim();
  const font = scale => `${11.5 * scale}px ${getComputedStyle(root).fontFamily}`;
  const number = n => n.toLocaleString("en-US", Math.abs(n) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
  const inUnit = (n, unit) => number(n) + (unit === "%" ? "" : " ") + unit;

  function clock(seconds) {
    const two = n => String(Math.floor(n)).padStart(2, "0");
    const hours = Math.floor(seconds / 3600), minutes = Math.floor(seconds / 60) % 60;
    return `${hours ? hours + ":" + two(minutes) : minutes}:${two(seconds % 60)}`;
  }
  const percentile = nines => "p" + +(100 - 100 / 10 ** nines).toFixed(Math.max(0, Math.ceil(nines) - 1));
  const xAxes = {
    qps: { tick: number, value: x => `at ${number(x)} QPS`, label: "offered QPS", range: (low, high) => [0, high * 1.05] },
    seconds: { tick: clock, value: x => "at " + clock(x), incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400, 604800] },
    nines: { tick: percentile, value: x => "at " + percentile(x), splits: (u, axis, low, high) => [Math.log10(2), 1, 2, 3, 4, 5, 6, 7, 8].filter(x => x >= low && x <= high) },
    run: { tick: number, value: x => "in run " + x, incrs: [1, 2, 5, 10, 20, 50, 100], range: (low, high) => [low - 0.25, high + 0.25] },
  };

  // Ticks fall on whole units of UTC, and a tick at midnight names the day.
  function timeAxis(start) {
    const spell = (x, parts) => new Date((start + x) * 1000).toLocaleString("en-GB", { timeZone: "UTC", ...parts });
    const day = { weekday: "short", day: "numeric" };
    const time = x => ({ hour: "2-digit", minute: "2-digit", ...((start + x) % 60 && { second: "2-digit" }) });
    return {
      incrs: [...xAxes.seconds.incrs.slice(0, -1), 172800, 604800, 1209600, 2419200, 9676800],
      splits(u, axis, low, high, incr) {
        const first = Math.ceil((start + low) / incr) * incr - start;
        return Array.from({ length: Math.max(0, Math.floor((high - first) / incr) + 1) }, (_, i) => first + i * incr);
      },
      tick: (x, i, xs) => spell(x, (start + x) % 86400 ? time(x) : xs[1] - xs[0] > 172800 ? { day: "numeric", month: "short" } : day),
      value: x => "on " + spell(x, { ...day, month: "short", ...time(x) }),
    };
  }

  // uPlot wants one column of x for all series. A rate that was tried twice gets two rows.
  function columns(chart) {
    const rows = new Map((chart.grid ?? []).map(x => [x + "#0", [x]]));
    chart.series.forEach((series, i) => {
      const seen = new Map();
      for (const [x, y] of series.points) {
        seen.set(x, (seen.get(x) ?? -1) + 1);
        const key = x + "#" + seen.get(x);
        if (!rows.has(key)) rows.set(key, [x]);
        rows.get(key)[i + 1] = y;
      }
    });
    const sorted = [...rows.values()].sort((a, b) => a[0] - b[0]);
    return Array.from({ length: chart.series.length + 1 }, (_, i) => sorted.map(row => row[i] ?? null));
  }

  // Shares and widely spread times get a logarithmic axis, on which the objective and the bulk both show.
  function yAxis(chart) {
    const values = chart.series.flatMap(series => series.points.map(point => point[1]));
    const limits = (chart.limits ?? []).map(limit => limit.value);
    const low = Math.min(...values.filter(y => y > 0)), most = Math.max(...values);
    const high = Math.max(most, ...limits.filter(limit => chart.unit === "%" || limit < 10 * most));
    if (chart.unit === "%") {
      const ticks = [0, 0.1, 1, 10, 100], top = ticks.find(tick => tick >= Math.min(100, Math.max(1, high * 1.5)));
      return { scale: { distr: 4, asinh: 0.05, range: () => [0, top] }, splits: () => ticks.filter(tick => tick <= top) };
    }
    if (chart.unit === "ms" && high > 25 * low) {
      const rungs = high > 2000 * low ? [1] : [1, 3];
      const ladder = Array.from({ length: 13 }, (_, i) => rungs.map(rung => rung * 10 ** (i - 3))).flat();
      const range = [ladder.findLast(y => y <= low) ?? low, high * 1.5];
      return { scale: { distr: 3, range: () => range }, splits: () => ladder.filter(y => y >= range[0] && y <= range[1]) };
    }
    return { scale: { range: () => [0, Math.max(high * 1.12, 1)] } };
  }

  function drawBands(u, bands) {
    const { ctx, bbox } = u, scale = devicePixelRatio;
    ctx.save();
    ctx.font = font(scale);
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    for (const band of bands) {
      const from = Math.max(bbox.left, u.valToPos(band.from, "x", true));
      const width = Math.min(bbox.left + bbox.width, u.valToPos(band.to, "x", true)) - from;
      if (width < 0) continue;
      const isCapacity = band.color === "capacity";
      if (band.color) {
        ctx.fillStyle = color(band.color);
        ctx.fillRect(from, bbox.top, width, bbox.height);
      }
      ctx.fillStyle = color(isCapacity ? "green" : "muted");
      if (isCapacity) ctx.fillRect(from, bbox.top, scale, bbox.height);
      if (isCapacity || ctx.measureText(band.label).width + 4 * scale < width) ctx.fillText(band.label, from + width / 2, bbox.top - 3 * scale);
    }
    ctx.restore();
  }

  function drawLimits(u, limits) {
    const { ctx, bbox } = u, scale = devicePixelRatio, labels = [];
    ctx.save();
    ctx.font = font(scale);
    ctx.textAlign = "left";
    ctx.textBaseline = "bottom";
    ctx.strokeStyle = color("red");
    ctx.lineWidth = scale;
    ctx.setLineDash([2 * scale, 3 * scale]);
    for (const limit of limits.filter(limit => limit.value >= u.scales.y.min && limit.value <= u.scales.y.max)) {
      const y = Math.round(u.valToPos(limit.value, "y", true));
      ctx.beginPath();
      ctx.moveTo(bbox.left, y);
      ctx.lineTo(bbox.left + bbox.width, y);
      ctx.stroke();
      const left = Math.max(bbox.left, ...labels.filter(other => Math.abs(other.y - y) < 14 * scale).map(other => other.right)) + 6 * scale;
      const { width } = ctx.measureText(limit.label);
      ctx.fillStyle = color("page");
      ctx.fillRect(left - 2 * scale, y - 15 * scale, width + 4 * scale, 14 * scale);
      ctx.fillStyle = color("red");
      ctx.fillText(limit.label, left, y - 2 * scale);
      labels.push({ y, right: left + width });
    }
    ctx.restore();
  }

  function seriesOptions(chart, series) {
    const stroke = color(series.color), dots = series.style === "dots";
    // A point with no neighbour draws no line, so it is shown as a dot.
    const alone = (u, i) => u.data[i].flatMap((y, k, ys) => y !== null && (ys[k - 1] ?? ys[k + 1] ?? null) === null ? [k] : []);
    return {
      label: series.label,
      class: series.style,
      stroke,
      width: series.label === "max" ? 1 : 1.75,
      fill: series.style === "area" ? stroke + "1a" : undefined,
      dash: series.style === "dashed" ? [5 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
      spanGaps: !chart.grid,
      ...(dots && { paths: () => null }),
      points: { show: dots || chart.x === "run", size: dots ? 7 : 5, fill: stroke, ...(chart.grid && { filter: alone }) },
      value: (u, y) => y === null || y === undefined ? "" : inUnit(y, chart.unit),
    };
  }

  function draw(holder, chart, width) {
    const x = chart.x === "time" ? timeAxis(chart.start ?? 0) : xAxes[chart.x], y = yAxis(chart);
    const axis = { stroke: color("muted"), font: font(1), grid: { stroke: color("rule"), width: 1 }, ticks: { show: false }, filter: (u, splits) => splits };
    const yTick = n => chart.unit === "%" || chart.unit === "ms" ? inUnit(n, chart.unit) : number(n);
    return new uPlot({
      width,
      height: chart.x === "qps" || chart.x === "time" ? 270 : chart.unit === "requests" ? 150 : 220,
      padding: [chart.bands ? 20 : 10, 20, 0, 0],
      scales: { x: { time: false, ...(x.range && { range: (u, low, high) => x.range(low, high) }) }, y: y.scale },
      axes: [
        { ...axis, size: 26, space: 64, incrs: x.incrs, splits: x.splits, label: x.label, labelSize: 18, labelFont: font(1), values: (u, xs) => xs.map(x.tick) },
        { ...axis, size: 72, space: 30, splits: y.splits, values: (u, ys) => ys.map(yTick) },
      ],
      series: [{ value: (u, at) => at === null || at === undefined ? "" : x.value(at) }, ...chart.series.map(series => seriesOptions(chart, series))],
      legend: { markers: { dash: (u, i) => chart.series[i - 1]?.style === "dashed" ? "dotted" : "solid" } },
      cursor: { y: false, drag: { x: chart.x === "seconds" || chart.x === "time" }, sync: { key: chart.x } },
      hooks: { drawClear: [u => drawBands(u, chart.bands ?? [])], draw: [u => drawLimits(u, chart.limits ?? [])] },
    }, columns(chart), holder);
  }

  const figures = [...document.querySelectorAll("figure")].map(figure => ({
    holder: figure.querySelector(".plot"),
    chart: JSON.parse(figure.querySelector("script").textContent),
    paperWidth: figure.classList.contains("wide") ? 690 : 335,
  }));
  function drawAll() {
    const printing = root.classList.contains("printing");
    for (const figure of figures) {
      figure.plot?.destroy();
      figure.plot = draw(figure.holder, figure.chart, printing ? figure.paperWidth : figure.holder.clientWidth);
    }
  }
  drawAll();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  addEventListener("resize", () => {
    if (root.classList.contains("printing")) return;
    for (const { plot, holder } of figures) plot.setSize({ width: holder.clientWidth, height: plot.height });
  });
  // A canvas keeps the screen's colours and width unless it is drawn again for the paper.
  for (const [event, printing] of [["beforeprint", true], ["afterprint", false]]) {
    addEventListener(event, () => {
      root.classList.toggle("printing", printing);
      drawAll();
    });
  }

  for (const code of navigator.clipboard ? document.querySelectorAll("details code") : []) {
    const button = document.createElement("button");
    button.textContent = "Copy";
    button.addEventListener("click", () => navigator.clipboard.writeText(code.textContent + "\n").then(
      () => { button.textContent = "Copied"; },
      () => getSelection().selectAllChildren(code)));
    code.parentElement.before(button);
  }
})();
