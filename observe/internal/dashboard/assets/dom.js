// Views describe elements, and render brings the page into line with the description.
//
// A string only ever becomes a text node or an attribute's value, so no data is parsed as markup. A node that
// has not changed is not touched, so the selection, the focus and an open <details> outlast a refresh.

const svgTags = new Set(["svg", "g", "path", "line", "rect", "text"]);
const descriptions = new WeakMap(); // of the nodes that render made

// el describes an element. The attribute "key" identifies it among siblings that come and go.
export function el(tag, { key, ...attributes }, ...children) {
	return { tag, key, attributes, children };
}

// render sets the children of parent: descriptions and strings, in arrays of any depth. False, undefined and "" are nothing.
export function render(parent, children) {
	const wanted = [children].flat(Infinity)
		.filter((child) => child || child === 0)
		.map((child) => (child.tag ? child : { text: String(child) }))
		.map((child, i) => ({ ...child, identity: `${child.tag} ${child.key === undefined ? i : `=${child.key}`}` }));
	const identities = new Set(wanted.map((child) => child.identity));
	const kept = new Map();
	for (const node of [...parent.childNodes]) {
		const identity = descriptions.get(node)?.identity;
		if (identities.delete(identity)) kept.set(identity, node);
		else node.remove();
	}
	let next = parent.firstChild;
	for (const child of wanted) {
		const node = kept.get(child.identity) ?? create(child);
		kept.delete(child.identity);
		update(node, child);
		if (node === next) next = next.nextSibling;
		else parent.insertBefore(node, next);
	}
}

function create({ tag }) {
	if (!tag) return document.createTextNode("");
	return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, { identity, tag, text, attributes, children }) {
	const before = descriptions.get(node)?.attributes ?? {};
	descriptions.set(node, { identity, attributes });
	if (!tag) {
		if (node.data !== text) node.data = text;
		return;
	}
	for (const name in { ...before, ...attributes }) {
		if (attributes[name] === undefined) node.removeAttribute(name);
		else if (attributes[name] !== before[name]) node.setAttribute(name, attributes[name]);
	}
	render(node, children);
}
