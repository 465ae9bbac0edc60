// Data goes one way: poll → snapshot → rates → history → the views.

import { Board } from "./board.js";
import { render } from "./dom.js";
import { clock } from "./format.js";
import { History } from "./history.js";
import { http2Table } from "./http2.js";
import { limiterTable, poolTable, semaphoreTable } from "./limits.js";
import { moveTable } from "./moves.js";
import { poll } from "./poll.js";
import { refusalTable } from "./refusals.js";
import { activityLegend, routeTable } from "./routes.js";
import { readSnapshot } from "./snapshot.js";
import { StallList } from "./stalls.js";
import { topicTable } from "./topics.js";
import { describeService, totals } from "./totals.js";
import { udpTable } from "./udp.js";
import { upstreamTable } from "./upstreams.js";
import { verdicts } from "./verdicts.js";
import { describeIOUring, workerTable } from "./workers.js";

const byID = (id) => document.getElementById(id);
const main = document.querySelector("main");

const history = new History();
const board = new Board(byID("charts"), byID("picker"));
const stalls = new StallList(byID("stalls"));
const views = {
	service: describeService,
	verdicts,
	totals,
	workers: workerTable,
	"io-uring": describeIOUring,
	activities: activityLegend,
	routes: routeTable,
	semaphores: semaphoreTable,
	pools: poolTable,
};
// Many services have none of these, so each one's card is hidden while its view returns nothing.
const optionalViews = {
	refusals: refusalTable,
	limiters: limiterTable,
	upstreams: upstreamTable,
	http2: http2Table,
	topics: topicTable,
	udp: udpTable,
	moves: moveTable,
};

function show(json) {
	const now = readSnapshot(json);
	history.add(now, Date.now());
	showConnection("");
	main.hidden = false;
	const rates = history.recentRates();
	for (const [id, view] of Object.entries(views)) render(byID(id), view(now, rates));
	for (const [id, view] of Object.entries(optionalViews)) {
		const content = view(now, rates);
		render(byID(id), content);
		byID(id).closest(".card").hidden = !content;
	}
	board.show(history.samples);
	stalls.show(now);
}

function showFailure(error) {
	history.interrupt();
	const last = history.samples.at(-1);
	showConnection(`No data from the server: ${error.message}. Trying again.` + (last ? ` The page is as of ${clock(last.at)}.` : ""));
}

function showConnection(problem) {
	render(byID("connection"), problem ? "Disconnected" : "Live");
	byID("connection").className = problem ? "badge bad" : "badge good";
	render(byID("lost"), problem);
	byID("lost").hidden = !problem;
	main.classList.toggle("stale", Boolean(problem));
}

document.title = `Rota · ${location.host}`;
poll("debug/vitals", show, showFailure);
