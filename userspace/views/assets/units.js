// Figures as the rest of the page writes them. Times are nanoseconds.
const units = {
  duration(ns) {
    const [scale, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([scale]) => ns >= 0.9995 * scale) ?? [1, "ns"];
    const value = ns / scale;
    return `${value.toFixed(value >= 99.95 || scale === 1 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
  },
  moment: (ns, decimals) => `${Number((ns / 1e9).toFixed(decimals))} s`,
  share: (part) => (part < 0.0005 ? "<0.1%" : `${(100 * part).toFixed(part >= 0.9995 ? 0 : 1)}%`),
};
