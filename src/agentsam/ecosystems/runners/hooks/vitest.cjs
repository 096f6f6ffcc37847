module.exports = (context) => {
  if (!/[\\/]vitest[\\/]vitest\.mjs$/.test(context.program) || context.has("--outputFile")) return;
  context.claim();
  // Before version 3, Vitest waits for edits even where it has no terminal.
  if (!context.has("--run")) context.addArguments("--run");
  if (!context.has("--reporter")) context.addArguments("--reporter=default");
  context.addArguments("--reporter=json", `--outputFile.json=${context.jsonReportOf("vitest")}`);
  if (context.chosen && !context.has("-t", "--testNamePattern")) {
    context.dropOptions("--coverage");
    const pattern = `--testNamePattern=${context.chosen.pattern}`;
    context.addArguments("--coverage.enabled=false", pattern, ...context.chosenFiles());
  }
};
