// Loaded into every Node process of a gate. Each runner's own file knows when it is that runner.
const fs = require("fs");
const path = require("path");

const hooks = path.dirname(__dirname);
const chosen = require("./chosen.json");
const LINTER = /[\\/]node_modules[\\/](eslint|prettier|xo|standard|tsd|stylelint|oxlint|@biomejs)[\\/]/;

function program() {
  try {
    return fs.realpathSync(process.argv[1]);
  } catch {
    return "";
  }
}

function addArguments(...added) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...added);
}

const context = {
  program: program(),
  chosen,
  addArguments,
  has: (...options) => process.argv.some((word) => options.includes(word.split("=")[0])),
  chosenFiles: () => chosen.files.map((file) => path.join(process.env.AGENTSAM_TOP, file)),
  dropOptions(...options) {
    process.argv = process.argv.filter((word) => !options.includes(word.split(/[.=]/)[0]));
  },
  // From here on this process and its children are the runner's, so a nested one reports nothing.
  claim() {
    process.env.AGENTSAM_RUNNER = "1";
  },
  report(runner, ...lines) {
    const text = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
    fs.appendFileSync(path.join(hooks, `../${runner}.report`), text);
  },
  // Jest and Vitest write the same JSON.
  jsonReportOf(runner) {
    const file = path.join(hooks, `${runner}-${process.pid}.json`);
    const results = { passed: "passed", failed: "failed" };
    process.on("exit", () => {
      if (!fs.existsSync(file)) return;
      for (const suite of JSON.parse(fs.readFileSync(file, "utf8")).testResults) {
        const tests = suite.assertionResults.map((test) => ({
          file: suite.name,
          names: [...test.ancestorTitles.filter(Boolean), test.title],
          result: results[test.status] || "skipped",
        }));
        if (suite.status === "failed" && !tests.some((test) => test.result === "failed")) {
          tests.push({ file: suite.name, names: [], result: "uncollected" });
        }
        context.report(runner, ...tests);
      }
      context.report(runner, {});
    });
    return file;
  },
};
module.exports = context;

if (!process.env.AGENTSAM_RUNNER && require("worker_threads").isMainThread) {
  const checksTypes = /[\\/]tsc$/.test(context.program) && context.has("--noEmit");
  if (process.env.AGENTSAM_TESTS_ONLY && (LINTER.test(context.program) || checksTypes)) {
    process.exit(0);
  }
  for (const name of fs.readdirSync(path.join(__dirname, "runners"))) {
    require(`./runners/${name}`)(context);
  }
}
