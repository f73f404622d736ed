// The demo's three lines for a newcomer, or null once this browser has dismissed them. They take no keys.
function welcomeFor(project) {
  const stored = `welcomed:${project}`;
  if (preference(stored)) return null;
  const answering = matchMedia("(pointer: coarse)").matches
    ? "Tap the class that the image shows."
    : "Press the digit of the image’s true class, or Enter to agree with the model.";
  const lines = [
    "Welcome. The images that the model probably gets wrong come first.",
    answering,
    "After about 60 labels, open the Report page to see where the model fails.",
  ];
  const onclick = () => {
    preference(stored, true);
    root.remove();
  };
  const dismiss = element("button", { className: "fr-button", onclick }, "Dismiss");
  const text = element("div", {}, ...lines.map((each) => element("p", {}, each)));
  const root = element("section", { className: "fr-welcome", "aria-label": "Welcome" }, text, dismiss);
  return root;
}
