// Listens to Mocha's own events, so that the command's reporter stays as it is.
const RESULTS = { pass: "passed", fail: "failed", pending: "skipped" };

function listen(context, Runner) {
  const emit = Runner.prototype.emit;
  let outermost;
  Runner.prototype.emit = function (event, test, ...rest) {
    if (event === "start") outermost = outermost || this;
    if (this === outermost && event === "end") context.report("mocha", {});
    if (this === outermost && RESULTS[event] && test.file) {
      const isHook = test.type === "hook";
      const names = isHook ? [] : test.titlePath();
      const result = isHook ? "uncollected" : RESULTS[event];
      context.report("mocha", { file: test.file, names, result });
    }
    return emit.call(this, event, test, ...rest);
  };
}

module.exports = (context) => {
  const found = /^(.*[\\/]mocha)[\\/](bin[\\/]_?mocha|lib[\\/]cli[\\/]cli)(\.c?js)?$/.exec(context.program);
  if (!found) return;
  // Mocha may start itself again with other options for Node, so it is claimed only once it runs.
  const mocha = require(found[1]);
  const { Runner } = mocha.default || mocha;
  const run = Runner.prototype.run;
  Runner.prototype.run = function (...given) {
    context.claim();
    return run.apply(this, given);
  };
  listen(context, Runner);
  if (context.chosen && !context.has("-g", "--grep", "-f", "--fgrep")) {
    // One word: a project's settings may take any word without a dash for a test file.
    context.addArguments(`--grep=${context.chosen.pattern}`);
  }
};
