// An influence diagram's best plan: what to do at each decision, and what that is worth.
import { CASES } from "./card.js";
import { all, number, percent, settled } from "./format.js";
import { html, nothing } from "./lit.js";
import { goTo } from "./navigation.js";
import { state } from "./store.js";
import { hint } from "./widgets.js";

const MOST_SITUATIONS = 50;

export function plan() {
  const worth = ({ plan }, c) =>
    html`<b class="figure ${CASES[c]}">${number(plan.expected_utility)}</b>`;
  const decisions = Object.keys(state.answers[state.active]?.plan.policy ?? {});
  const section = (name) =>
    html`<h3><button class="link" @click=${() => goTo(name)}>${name}</button></h3>
      ${policy(name)}`;
  return html`<section id="plan" class="figures">
    <h2>The best plan</h2>
    <p class="worth">Expected utility ${state.answers.map(worth)}</p>
    ${hint("The average payoff if this plan is followed. Choose an option to see what it costs.")}
    ${decisions.map(section)}
  </section>`;
}

export function policy(name) {
  const rule = state.answers[state.active]?.plan.policy[name];
  if (!rule) return hint("This decision is fixed. Take that back to see the best choice.");
  const situations = rule.rows
    .filter(({ probability }) => probability > 0)
    .sort((a, b) => b.probability - a.probability);
  return html`${situations.slice(0, MOST_SITUATIONS).map(situation)}
  ${situations.length > MOST_SITUATIONS ? hint(`The likeliest ${MOST_SITUATIONS}.`) : nothing}`;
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
