export default function ({ data, setStateValue }) {
  const outbox = new Outbox(data.project);
  outbox.acknowledge(data.acknowledged);
  // After a failure, asking again at once would only loop.
  if (outbox.events.length && !data.failed) setStateValue("request", { id: outbox.client, outbox: outbox.events });
}
