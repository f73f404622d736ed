// A grid in which images are only ticked. The page reads the ticks as the component's state.
export default function ({ parentElement, data, setStateValue }) {
  const options = { onlyTicks: true, empty: "No image has such a name.", onTicks: (ticks) => grid.send("ticks", ticks) };
  const grid = (parentElement.failrankGrid ??= new Grid(new Asker(), options));
  grid.send = setStateValue;
  grid.asker.follow(data, setStateValue);
  grid.root.classList.add("fr-grid-alone", "fr-grid-picking");
  if (grid.root.parentNode !== parentElement) parentElement.append(grid.root);
  if (data.view !== grid.shown) grid.show(data.view);
}
