// Requests. Addresses are relative, so they carry the workbench's token.
import { sentence } from "./wording.js";

export class Unreachable extends Error {}
export class ModelChanged extends Error {}

const SILENT = "The server is not answering. It may have been stopped. This page keeps trying.";
const REPLACED = "The workbench was started again, at a new address. Open the one that it printed.";

// With a `revision`, the server answers only if its model is still that one.
export async function send(route, { body, revision, signal } = {}) {
  const options = { signal, headers: revision ? { "If-Match": revision } : {} };
  if (body) {
    options.method = "POST";
    options.body = body instanceof Blob ? body : JSON.stringify(body);
  }
  const response = await fetch(`api/${route}`, options).catch((error) => {
    throw signal?.aborted ? error : new Unreachable(SILENT);
  });
  if (response.ok) return response;
  if (response.status === 403) throw new Unreachable(REPLACED);
  if (response.status === 412)
    throw new ModelChanged("The model has changed meanwhile. Try again.");
  if (response.status > 501) throw new Unreachable(SILENT);
  const refusal = await response.json().catch(() => ({}));
  throw new Error(sentence(refusal.detail ?? "the server failed; its terminal says why"));
}

export const call = async (route, options) => (await send(route, options)).json();
