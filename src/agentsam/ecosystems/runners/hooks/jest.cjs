const JEST = /[\\/](jest|jest-cli)[\\/]bin[\\/]jest\.js$|react-scripts[\\/]scripts[\\/]test\.js$/;

module.exports = (context) => {
  if (!JEST.test(context.program) || context.has("--outputFile", "--json")) return;
  context.claim();
  // react-scripts waits for edits unless it is told not to, and so do many `test` scripts.
  context.dropOptions("--watch", "--watchAll");
  context.addArguments("--watchAll=false");
  context.addArguments("--json", `--outputFile=${context.jsonReportOf("jest")}`);
  if (context.chosen && !context.has("-t", "--testNamePattern")) {
    context.dropOptions("--coverage");
    const files = context.chosenFiles().map((file) => file.replace(/[^\w/-]/g, "."));
    context.addArguments("--coverage=false", `--testNamePattern=${context.chosen.pattern}`, ...files);
  }
};
