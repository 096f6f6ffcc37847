// The form that starts a task or a cookbook. Closing it keeps what was typed.
import { post } from "../core/api.js";
import { useAction, useGet, useStudio } from "../core/hooks.js";
import { go, runLink } from "../core/routes.js";
import { html, useEffect, useRef, useState } from "../core/view.js";
import { Button, Field, Problem, submitting } from "../parts/basics.js";

const lines = (text = "") => text.split("\n").map((line) => line.trim()).filter(Boolean);
const duration = (text) => (Number.isNaN(Number(text)) ? text.trim() : Number(text));
const READERS = { list: lines, number: Number, flag: (text) => text === "true", duration };

const isObjective = (input) => input.name === "request";
const inputsOf = (recipe) => recipe?.inputs.filter((input) => !isObjective(input)) ?? [];

function requestOf(form, recipe) {
  const given = inputsOf(recipe).filter(({ name }) => form[`input.${name}`].trim());
  const request = {
    objective: form.objective.trim(),
    gates: lines(form.gates),
    allowEdit: lines(form.allowEdit),
    keepGreen: "keepGreen" in form,
    knownFailures: lines(form.knownFailures),
    approve: "approve" in form,
    maxRevisions: form.maxRevisions && Number(form.maxRevisions),
    model: form.model.trim(),
    agent: form.agent.trim(),
    agentCommand: form.agentCommand.trim(),
    runtime: form.runtime.trim(),
    repository: form.repository,
    inputs: Object.fromEntries(given.map(({ name, type }) => [name, (READERS[type] ?? String)(form[`input.${name}`])])),
    ...(recipe && { [recipe.kind]: recipe.id }),
  };
  return Object.fromEntries(Object.entries(request).filter(([, value]) => value !== ""));
}

function Input({ input }) {
  const { name, type, description, required, default: usual } = input;
  const shared = { label: name, name: `input.${name}`, hint: description, required };
  const placeholder = [usual ?? []].flat().join("\n");
  if (type === "flag") {
    return html`<${Field} as="select" ...${shared}>
      <option value="">${required ? "Choose" : `As usual (${usual ? "yes" : "no"})`}</option>
      <option value="true">Yes</option><option value="false">No</option>
    <//>`;
  }
  const kind = { list: { as: "textarea", rows: 2, label: `${name} (one a line)` }, number: { type: "number", step: "any" } };
  return html`<${Field} ...${shared} ...${kind[type]} placeholder=${placeholder} />`;
}

export function StartDialog({ open, onClose }) {
  const { server } = useStudio();
  const { act, busy, error } = useAction();
  const dialog = useRef();
  const [wasOpened, setOpened] = useState(false);
  const catalog = useGet(wasOpened ? "catalog" : null);
  const [chosen, setChosen] = useState("");
  const attempt = useRef({});
  useEffect(() => {
    if (!open) return dialog.current.close();
    setOpened(true);
    dialog.current.showModal();
  }, [open]);

  const recipes = [...(catalog.data?.cookbooks ?? []), ...(catalog.data?.presets ?? [])].filter((each) => !each.problem);
  const nameOf = (each) => `${each.kind}/${each.id}`;
  const recipe = recipes.find((each) => nameOf(each) === chosen);
  const needsObjective = !recipe || recipe.inputs.some((input) => isObjective(input) && input.required);

  async function start(form) {
    const request = requestOf(form, recipe);
    // Sending the same form again, after a lost reply, must not start a second run.
    const text = JSON.stringify(request);
    if (attempt.current.text !== text) attempt.current = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const started = await post("tasks", request, { "Idempotency-Key": attempt.current.key });
    go(runLink(started.run_id));
  }
  return html`<dialog ref=${dialog} onClose=${onClose} aria-labelledby="start-title">
    <form class="stack" onSubmit=${submitting((form) => act(() => start(form)))}>
      <h2 id="start-title">New task</h2>
      <${Field} as="select" label="Cookbook" hint=${recipe?.description ?? catalog.error?.message} onChange=${(e) => setChosen(e.target.value)}>
        <option value="">None: one agent, judged by the gates</option>
        ${recipes.map((each) => html`<option value=${nameOf(each)}>${each.kind === "preset" ? `${each.name}: ${each.id}` : each.name}</option>`)}
      <//>
      <${Field} as="textarea" label="Objective" name="objective" rows="3" required=${needsObjective} autofocus
        placeholder=${needsObjective ? "What should be true when it is done?" : "Optional"} />
      <div class="stack" hidden=${!inputsOf(recipe).length}>
        ${inputsOf(recipe).map((input) => html`<${Input} key="${chosen}/${input.name}" input=${input} />`)}
      </div>
      <${Field} as="textarea" label="Gates" name="gates" rows="2" class="code" spellcheck=${false}
        placeholder=${server.gates.join("\n")}
        hint="Commands that must pass, one a line, such as pytest -q.${server.gates.length ? " Left empty, the project's own apply." : ""}" />
      <label class="tick"><input type="checkbox" name="approve" defaultChecked />Ask me before the work is accepted</label>
      <label class="tick"><input type="checkbox" name="keepGreen" />It is meant to change no behaviour</label>
      <details open=${!server.agent}>
        <summary>Agent and limits${server.agent && html`<small class="grow">${server.agent}</small>`}</summary>
        <div class="pairs">
          <${Field} label="Model" name="model" placeholder="PROVIDER:NAME" />
          <${Field} label="Or an outside agent" name="agent" placeholder="Its name" />
          <${Field} label="Or an agent command" name="agentCommand" class="code" />
          <${Field} label="Runtime" name="runtime" placeholder=${server.runtime ?? "sandbox, local or container"} />
          <${Field} label="Most revisions" name="maxRevisions" type="number" min="0" max="100" />
          <${Field} as="textarea" label="Tests that it may edit" name="allowEdit" rows="1" class="code" placeholder="One glob a line" />
          <${Field} as="textarea" label="Tests that may go on failing" name="knownFailures" rows="1" class="code" placeholder="One test a line" />
          ${server.repositories.length > 0 &&
          html`<${Field} as="select" label="Repository" name="repository">
            <option value="">${server.project}</option>
            ${server.repositories.map((name) => html`<option>${name}</option>`)}
          <//>`}
        </div>
      </details>
      <${Problem} error=${error} />
      <div class="actions">
        <${Button} onClick=${onClose}>Close<//>
        <${Button} scope="operate" type="submit" class="primary" disabled=${busy}>${busy ? "Starting…" : "Start"}<//>
      </div>
    </form>
  </dialog>`;
}
