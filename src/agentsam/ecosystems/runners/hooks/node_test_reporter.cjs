const context = require("./preload.cjs");

module.exports = async function* (events) {
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if ((type !== "test:pass" && type !== "test:fail") || !data.file) continue;
    // A file that crashes, or that has no tests, is reported as a test with the file's name.
    const isFile = data.nesting === 0 && data.file.endsWith(data.name) && /\.\w+$/.test(data.name);
    if (isFile && type === "test:fail") {
      context.report("node_test", { file: data.file, names: [], result: "uncollected" });
    } else if (!isFile && data.details?.type !== "suite") {
      const ran = type === "test:pass" ? "passed" : "failed";
      const names = [...titles.slice(0, data.nesting), data.name];
      const result = data.skip || data.todo ? "skipped" : ran;
      context.report("node_test", { file: data.file, names, result });
    }
  }
  context.report("node_test", {});
};
