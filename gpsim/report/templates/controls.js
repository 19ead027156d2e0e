// A control with data-open shows the element of that id, and hides that element's siblings.
function press(target) {
  const opener = target.closest("[data-open]"), saver = target.closest("[data-save]");
  if (opener) {
    const panel = document.getElementById(opener.dataset.open);
    for (const other of panel.parentElement.children) other.hidden = other !== panel;
    panel.scrollIntoView({ block: "nearest" });
  } else if (saver) {
    const svg = new XMLSerializer().serializeToString(saver.parentElement.querySelector("svg"));
    const href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
    Object.assign(document.createElement("a"), { href, download: saver.dataset.save }).click();
  }
}
addEventListener("click", (event) => press(event.target));
addEventListener("keydown", (event) => event.key === "Enter" && event.target.dataset.open && press(event.target));
