// The page of `beliefnet serve`, which changes nothing.
import { connect } from "./cases.js";
import { show } from "./shell.js";

show();
connect();
