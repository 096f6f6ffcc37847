# One agent for each module, four at a time and each in its own workspace. Their changes are merged.
# agentsam run start --task examples/document_each_module.yaml --agent codex
objective: Give every module a docstring
commands:
  list: >-
    git ls-files '*.py' ':!:tests' ':!:*test_*' |
    python -c 'import ast, json, sys; paths = sys.stdin.read().splitlines();
    print(json.dumps([p for p in paths if not ast.get_docstring(ast.parse(open(p, "rb").read()))]))'
  compiles: python -m compileall -q .
execution:
  strategy: sequence
  nodes:
    - id: modules
      objective: List the modules that have none
      execution: {command: list}
      output: {type: json, jsonSchema: {type: array}}
    - id: each
      strategy: fanout
      execution: {over: nodes.modules, failurePolicy: collect_all}
      nodes:
        - id: write
          objective: Write a one-line docstring at the top of this module
          inputs: [{name: item, from: item}]
acceptance:
  keepGreen: true  # docstrings change no behaviour, so no test can fail without them
  criteria:
    - {id: compiles, evaluator: {type: command, commandRef: compiles}}
