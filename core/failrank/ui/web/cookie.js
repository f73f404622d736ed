const CHANGE = "failrank:labeler-changed";

// The server reads the cookie when a tab connects, so this browser's other tabs reload to follow a change.
export default function ({ data }) {
  window.failrankFollows ??= window.addEventListener("storage", ({ key }) => key === CHANGE && location.reload()) ?? true;
  if (!data.id || data.id === window.failrankCookie) return;
  window.failrankCookie = data.id;
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `${data.name}=${data.value}; Max-Age=${data.seconds}; Path=/; SameSite=Lax${secure}`;
  withStorage((storage) => storage.setItem(CHANGE, data.id));
}
