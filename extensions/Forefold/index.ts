// Pi lists an extension under the name of its folder.

export { default } from "../../host-shim/pi/index.ts";
