// Keeps the page of a run that has not ended up to date, without disturbing whoever reads it.
"use strict";

{
  const SECONDS = 2;
  const FOCUSABLE = "a, button, input, summary, [tabindex]";
  let [paused, pressed] = [false, false];

  const showState = () => {
    const button = document.getElementById("live");
    if (button) Object.assign(button, { ariaPressed: !paused, textContent: paused ? "Paused" : "Live" });
  };
  page.on("click", "#live", () => {
    paused = !paused;
    showState();
  });
  document.addEventListener("pointerdown", () => (pressed = true));
  for (const type of ["pointerup", "pointercancel"]) document.addEventListener(type, () => (pressed = false));

  const busy = () => paused || pressed || document.hidden || !getSelection().isCollapsed || document.activeElement.matches("input");

  // An element is known by its id, or else by its place among its like within the nearest that has one.
  const keyed = (root, selector) =>
    new Map(
      [...root.querySelectorAll(selector)].map((element) => {
        const around = element.closest("[id]");
        return [element.id || `${around.id} ${[...around.querySelectorAll(selector)].indexOf(element)}`, element];
      }),
    );

  const replace = (main, fresh) => {
    const [folds, scrolled] = [keyed(main, "details"), [...keyed(main, ".scroll")].map(([key, each]) => [key, each.scrollLeft, each.scrollTop])];
    const focused = main.contains(document.activeElement) && [...keyed(main, FOCUSABLE)].find(([, each]) => each === document.activeElement);
    for (const [key, details] of keyed(fresh, "details")) details.open = folds.get(key)?.open ?? details.open;
    const top = scrollY;
    main.replaceChildren(...fresh.childNodes);
    page.enhance();
    const scrollers = keyed(main, ".scroll");
    for (const [key, left, down] of scrolled) scrollers.get(key)?.scrollTo(left, down);
    if (focused) keyed(main, FOCUSABLE).get(focused[0])?.focus({ preventScroll: true });
    scrollTo(scrollX, top);
  };

  const poll = async () => {
    const heard = document.getElementById("live")?.dataset.heard;
    if (!heard) return;
    const began = performance.now();
    if (!busy()) {
      const answer = await fetch(location, { headers: { "X-Heard": heard }, redirect: "manual" }).catch(() => null);
      if (answer?.status === 200) {
        const fresh = new DOMParser().parseFromString(await answer.text().catch(() => ""), "text/html").querySelector("main");
        if (fresh && !busy()) replace(document.querySelector("main"), fresh);
      } else if (answer?.status !== 204) {
        document.getElementById("live").textContent = answer?.type === "opaqueredirect" ? "Signed out" : "No answer";
      } else showState();
    }
    // A large run is asked for less often, so that its viewers take little of the service's time.
    setTimeout(poll, Math.max(1000 * SECONDS, 10 * (performance.now() - began)));
  };

  page.enhancers.push(showState);
  document.addEventListener("DOMContentLoaded", () => setTimeout(poll, 1000 * SECONDS));
}
