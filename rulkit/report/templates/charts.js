// Draws each figure of charts.py when it comes into view, or is about to be printed.
(() => {
  // On a touch screen a swipe must scroll the page, and the buttons, always shown, need room.
  const TOUCH = matchMedia("(pointer: coarse)").matches;
  const AXIS = {
    automargin: true, gridcolor: "#e9edf1", zeroline: false, showline: true, linecolor: "#c3cad3",
    title: { standoff: 6 },
  };
  const TEMPLATE = {
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#5b6675" },
      margin: { l: 48, r: 10, t: TOUCH ? 26 : 8, b: 24 },
      dragmode: TOUCH ? false : "zoom",
      paper_bgcolor: "#fff0",
      plot_bgcolor: "#fff0",
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
      hovermode: "x unified",
      hoverlabel: { namelength: -1, bgcolor: "#fff" },
      barmode: "overlay",
      modebar: { color: "#7d8794", activecolor: "#1c2530", bgcolor: "#fffd" },
      xaxis: AXIS,
      yaxis: { ...AXIS, hoverformat: ",.3~r" },
    },
  };
  const SHADING = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };
  // The buttons are listed, since some versions of Plotly add one that uploads the chart.
  const CONFIG = {
    responsive: true, displaylogo: false, typesetMath: false,
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]],
  };

  const unpacked = ({ bdata }) =>
    Array.from(new Float64Array(Uint8Array.from(atob(bdata), (c) => c.charCodeAt(0)).buffer));

  // As text, a date is shown as it is, whichever time zone the browser is in.
  function putDates({ data, layout, notes }) {
    const date = (seconds) =>
      Number.isFinite(seconds) ? new Date(Math.round(1000 * seconds)).toISOString() : null;
    for (const trace of data) {
      trace.x = unpacked(trace.x).map(date);
      if (trace.width) trace.width = unpacked(trace.width).map((seconds) => 1000 * seconds);
    }
    for (const note of notes) note.x = date(note.x);
    layout.xaxis.range &&= layout.xaxis.range.map(date);
    layout.xaxis.hoverformat = "%Y-%m-%d %H:%M";
  }

  const rule = ({ x, colour }) => ({
    type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", layer: "below",
    line: { color: colour, width: 1, dash: "dot" },
  });
  const words = ({ x, colour, text, row }) => ({
    x, text, y: 1, yref: "paper", yanchor: "top", yshift: -14 * row, showarrow: false,
    // A date's text stands before its line, because events are often at the chart's right edge.
    xanchor: typeof x === "string" ? "right" : "center", font: { color: colour }, bgcolor: "#fffc",
  });

  // With a viewBox, a drawn chart scales to the width of the paper.
  function makeScalable(plot) {
    for (const svg of plot.querySelectorAll("svg.main-svg")) {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    }
  }

  function draw(plot) {
    if (plot.data) return;
    watcher.unobserve(plot);
    const figure = JSON.parse(plot.nextElementSibling.textContent);
    if (figure.layout.xaxis.type === "date") putDates(figure);
    const layout = {
      ...figure.layout, template: TEMPLATE, yaxis2: { ...SHADING },
      shapes: figure.notes.map(rule), annotations: figure.notes.filter((n) => n.text).map(words),
    };
    Plotly.newPlot(plot, figure.data, layout, CONFIG);
    plot.on("plotly_afterplot", () => makeScalable(plot));
    makeScalable(plot);
  }

  const plots = [...document.querySelectorAll(".plot")];
  const watcher = new IntersectionObserver(
    (entries) => entries.forEach((e) => e.isIntersecting && setTimeout(draw, 0, e.target)),
    { rootMargin: "200px" },
  );
  plots.forEach((plot) => watcher.observe(plot));
  addEventListener("beforeprint", () =>
    plots.filter((plot) => !plot.closest("details:not([open]), [hidden]")).forEach(draw));
})();
