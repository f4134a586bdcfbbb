// Copying to the clipboard, and saying so.

const NOTICE_MILLISECONDS = 2500;
let noticeTimer;

// For a page served over plain HTTP or in a frame, where `navigator.clipboard` is absent or refuses.
function copiedByCommand(text) {
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", supply);
  return copied;
}

async function copy(what, text) {
  let copied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    copied = copiedByCommand(text);
  }
  byId("copied").textContent = copied
    ? `Copied the ${what}.`
    : `The browser refused to copy the ${what}. Select it and copy it yourself.`;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byId("copied").replaceChildren(), NOTICE_MILLISECONDS);
}

function copyButton(what, text) {
  const button = element("button", `Copy ${what}`, "copy");
  button.onclick = () => copy(what, text);
  return button;
}
