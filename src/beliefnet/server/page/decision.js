// An influence diagram's best plan: what to do at each decision, and what that is worth.
import { CASES } from "./card.js";
import { all, change, number, percent, settled } from "./format.js";
import { html, nothing } from "./lit.js";
import { goTo } from "./navigation.js";
import { remote } from "./remote.js";
import { state } from "./store.js";
import { hint, table } from "./widgets.js";

const NO_UTILITY = "Add a utility, which says what each outcome is worth, to see the best plan.";

export function plan() {
  if (!state.answers[state.active]?.plan) return hint(NO_UTILITY);
  const worth = ({ plan }, c) =>
    html`<b class="figure ${CASES[c]}">${number(plan.expected_utility)}</b>`;
  const decisions = Object.keys(state.answers[state.active].plan.policy);
  const section = (name) =>
    html`<h3><button class="link" @click=${() => goTo(name)}>${name}</button></h3>
      ${policy(name)}`;
  return html`<section id="plan" class="figures">
    <h2>The best plan</h2>
    <p class="worth">Expected utility ${state.answers.map(worth)}</p>
    ${hint("The average payoff if this plan is followed. Choose an option to see what it costs.")}
    ${decisions.map(section)} ${decisions.length ? information() : nothing}
  </section>`;
}

function information() {
  const row = ({ option, score }) => [
    html`<button class="link" @click=${() => goTo(option)}>${option}</button>`,
    change(score),
  ];
  const draw = ({ ranking }) => {
    const useful = ranking.filter(({ score }) => score > 0);
    if (!useful.length) return hint("Nothing else that could be known in time would help.");
    return html`${table([], useful.map(row), "numbers")}
    ${hint("The gain in expected utility. No test of that variable is worth more.")}`;
  };
  return html`<h3>What it is worth to know first</h3>
    ${remote("information", { findings: state.shown.cases[state.active] }, draw)}`;
}

export function policy(name) {
  if (!state.answers[state.active]?.plan) return hint(NO_UTILITY);
  const rule = state.answers[state.active].plan.policy[name];
  if (!rule) return hint("This decision is fixed. Take that back to see the best choice.");
  const situations = rule.rows.filter(({ probability }) => probability > 0);
  const isCut = rule.total > rule.rows.length && situations.length === rule.rows.length;
  return html`${situations.map(situation)}
  ${isCut ? hint(`The likeliest ${situations.length}.`) : nothing}`;
}

function situation({ given, choice, probability, options }) {
  const known = all(Object.entries(given).map((pair) => pair.join(" = ")));
  const worth = Object.entries(options).map(([option, x]) => `${option}:\u00a0${number(x)}`);
  const best = settled(Math.max(...Object.values(options)));
  const ties = Object.keys(options).filter((option) => settled(options[option]) === best);
  const tie = ties.length > 1 ? `${all(ties)} are equally good.` : "";
  return html`<div class="situation">
    <p>
      ${known ? `If ${known} (${percent(probability)}), choose` : "Choose"} <b>${choice}</b>. ${tie}
    </p>
    ${hint(`Expected utility of ${worth.join("; ")}`)}
  </div>`;
}
