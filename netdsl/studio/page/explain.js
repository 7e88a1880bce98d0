// The worked step.
import { $, showDialog, worded } from "./dom.js";
import { askModel, settings } from "./model.js";

async function explain(row) {
  $("worked").textContent = "Working it out…";
  const reply = await askModel("explain", { row });
  $("worked").textContent = reply.text ?? "";
  $("explanation").querySelector(".fault").textContent = reply.mistakes ? worded(reply) : "";
  const weights = reply.is_past ? "the weights that the latest step started with" : "the present weights";
  const method = row === null ? "" : " With a target, the change shown is that of plain gradient descent on this one example.";
  $("worked-from").textContent = reply.text ? `From ${weights}.${method}` : "";
}

$("row").oninput = () => explain($("row").valueAsNumber || 0);
$("explain-input").onclick = () => {
  if (settings.input === null) $("example").click();
  explain(null);
};
$("explain").onclick = () => {
  askModel("pause");
  showDialog("explanation");
  $("row").oninput();
};
