const LEFT_TAB = "left-tab";

// The name under which the server leases images to this tab. A page that goes away leaves it to the next one
// that opens, so that a reload gets its own images back at once.
function tabName() {
  if (!window.failrankTab) {
    window.failrankTab = preference(LEFT_TAB) || randomName();
    preference(LEFT_TAB, "");
    window.addEventListener("pagehide", () => preference(LEFT_TAB, window.failrankTab));
  }
  return window.failrankTab;
}
