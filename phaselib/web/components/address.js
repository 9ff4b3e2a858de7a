// Adds default query parameters to the URL. `st.query_params` would also add a history entry.

import { defineComponent } from "./shared.js";

function addDefaultParameters({ data }) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(data.defaults)) {
    if (!url.searchParams.has(name)) url.searchParams.set(name, value);
  }
  if (url.pathname === data.path) history.replaceState(history.state, "", url);
}

export default defineComponent(addDefaultParameters);
