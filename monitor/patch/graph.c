// SPDX-License-Identifier: BSD-2-Clause
/*
 * Finds the numbers that a system call can have. It decodes the call's function into a control flow
 * graph, then follows the number's register backwards along every path, through copies, to the
 * constants that set it. A path that ends in anything else makes the number unknown.
 *
 * The graph also holds other code that jumps into the function: its cold part, which has an unwind
 * entry of its own, or a neighbour in hand-written assembly.
 */
#include <string.h>

#include "internal.h"

#define MAX_BYTES (128UL << 10)
#define MAX_NODES (32UL << 10)
#define MAX_PARTS 64
#define MAX_FUNCTION (MAX_BYTES / 2)
#define WINDOW (4UL << 10) /* each way, where a function's extent is unknown or too large */
#define NEIGHBOURHOOD 128UL /* each way, searched for jumps into a function */

/* A step of work is about the decoding of one instruction. */
#define STEPS_PER_BYTE 1 /* of the file */
#define SPARE_STEPS (1L << 20)
#define LOOKUP_STEPS 64
#define BYTES_PER_STEP 16

/* A node's index in the array; 0 is none. An edge is twice its source's index, plus its kind. */
typedef uint16_t index_t;
enum edge_kind { FALLS, BRANCHES, EDGE_KINDS };

/*
 * A path is possible, or only suspected. Jump tables are not read, so an indirect jump is
 * suspected of leading to every instruction. Such a path counts if it brings a constant or an
 * argument of the function; most bring what the jump itself computed.
 */
enum certainty { POSSIBLE = 0, SUSPECTED = 32 }; /* the bit of register 0 in a 64-bit mask */

/* How a byte came to be decoded: from the entry of its function, or from a guessed start. */
enum coverage { UNCOVERED, GUESSED, REACHED };

struct node {
	uintptr_t address, target;
	uint32_t offset; /* in `bytes` */
	uint8_t size, flow;
	bool is_nop, is_entry, is_queued;
	index_t next_queued;
	index_t first_edge; /* of those that lead here */
	index_t next_edge[EDGE_KINDS]; /* after each of this node's, in its destination's list */
	size_t search; /* the one that `wanted` and `traced` belong to */
	uint64_t wanted; /* the registers whose values before it are needed */
	uint64_t traced; /* those of them that have been followed */
};

/* A function, or a window on code whose functions are unknown. */
struct part {
	struct mm_range code;
	size_t offset; /* in `bytes` */
};

struct mm_graph {
	struct mm_elf *elf;
	long steps_left;
	struct mm_range serves; /* the matches that the graph was built for */
	bool is_function; /* the first part is one whole function */
	bool has_cases; /* it has an indirect jump, and code that no direct branch leads to */
	bool incomplete; /* something did not fit */
	size_t part_count, byte_count, node_count;
	size_t search; /* counts the searches for a call's numbers */
	index_t queue;
	index_t indirect_jumps; /* a list of edges, as if to one node */
	uint64_t traced_to_jumps;
	struct part parts[MAX_PARTS];
	uint8_t searched[MAX_FUNCTION];
	uint8_t bytes[MAX_BYTES];
	uint8_t coverage[MAX_BYTES];
	index_t node_at[MAX_BYTES];
	struct node nodes[MAX_NODES];
};

struct mm_graph *mm_graph_create(struct mm_elf *elf)
{
	struct mm_graph *graph = mm_map(sizeof(*graph));

	if (graph) {
		graph->elf = elf;
		graph->steps_left = SPARE_STEPS + STEPS_PER_BYTE * (long)elf->file_size;
	}
	return graph;
}

void mm_graph_destroy(struct mm_graph *graph)
{
	mm_syscall(SYS_munmap, graph, sizeof(*graph));
}

/* Charges work to the file's budget, so that no file keeps the scan busy for long. */
static bool spend(struct mm_graph *graph, size_t steps)
{
	graph->steps_left -= (long)steps;
	graph->incomplete |= graph->steps_left < 0;
	return graph->steps_left >= 0;
}

static bool holds(struct mm_range range, uintptr_t address)
{
	return address >= range.start && address < range.end;
}

static const struct part *part_of(const struct mm_graph *graph, uintptr_t address)
{
	for (size_t i = 0; i < graph->part_count; i++)
		if (holds(graph->parts[i].code, address))
			return &graph->parts[i];
	return NULL;
}

static size_t offset_of(const struct part *part, uintptr_t address)
{
	return part->offset + (address - part->code.start);
}

static struct node *find_node(struct mm_graph *graph, uintptr_t address)
{
	const struct part *part = part_of(graph, address);
	index_t index = part ? graph->node_at[offset_of(part, address)] : 0;

	return index ? &graph->nodes[index] : NULL;
}

static void enqueue(struct mm_graph *graph, struct node *node)
{
	if (node->is_queued)
		return;
	node->is_queued = true;
	node->next_queued = graph->queue;
	graph->queue = (index_t)(node - graph->nodes);
}

static struct node *dequeue(struct mm_graph *graph)
{
	struct node *node = &graph->nodes[graph->queue];

	if (!graph->queue)
		return NULL;
	graph->queue = node->next_queued;
	node->is_queued = false;
	return node;
}

static bool falls_through(const struct node *node)
{
	return node->flow != MM_JUMPS && node->flow != MM_JUMPS_ANYWHERE && node->flow != MM_STOPS;
}

static bool branches(const struct node *node)
{
	return node->flow == MM_JUMPS || node->flow == MM_MAY_JUMP;
}

/* Decodes and queues the instruction at an address, if that is new and in the part. */
static void add_node(struct mm_graph *graph, const struct part *part, uintptr_t address,
		     enum coverage coverage)
{
	size_t offset = offset_of(part, address);
	struct mm_instruction instruction;

	if (!holds(part->code, address) || graph->node_at[offset] || !spend(graph, 1) ||
	    !mm_decode_flow(graph->bytes + offset, part->code.end - address, address, &instruction))
		return;
	if (graph->node_count == MAX_NODES) {
		graph->incomplete = true;
		return;
	}
	graph->nodes[graph->node_count] = (struct node){ .address = address,
							 .target = instruction.target,
							 .offset = (uint32_t)offset,
							 .size = (uint8_t)instruction.size,
							 .flow = (uint8_t)instruction.flow,
							 .is_nop = instruction.is_nop };
	memset(graph->coverage + offset, (int)coverage, instruction.size);
	graph->node_at[offset] = (index_t)graph->node_count;
	enqueue(graph, &graph->nodes[graph->node_count++]);
}

static void decode_from(struct mm_graph *graph, const struct part *part, uintptr_t address,
			enum coverage coverage)
{
	add_node(graph, part, address, coverage);
	for (const struct node *node; (node = dequeue(graph));) {
		if (branches(node) || node->flow == MM_CALLS)
			add_node(graph, part, node->target, coverage);
		if (falls_through(node))
			add_node(graph, part, node->address + node->size, coverage);
	}
}

/*
 * Decoding follows the branches, and so steps over data. What it leaves out is decoded too: the
 * cases of a switch, exception handlers, and further functions in a window.
 */
static void add_part(struct mm_graph *graph, struct mm_range code, bool is_function)
{
	size_t offset = graph->byte_count, size = mm_range_len(code);
	struct part *part = &graph->parts[graph->part_count];
	struct node *first;

	if (graph->part_count == MAX_PARTS || size > MAX_BYTES - offset ||
	    !spend(graph, size / BYTES_PER_STEP) ||
	    !mm_elf_read(graph->elf, code.start, graph->bytes + offset, size)) {
		graph->incomplete = true;
		return;
	}
	*part = (struct part){ code, offset };
	graph->part_count++;
	graph->byte_count += size;
	memset(graph->coverage + offset, UNCOVERED, size);
	memset(graph->node_at + offset, 0, size * sizeof(*graph->node_at));
	for (size_t at = 0; at < size; at += mm_cpu.alignment)
		if (graph->coverage[offset + at] == UNCOVERED)
			decode_from(graph, part, code.start + at,
				    is_function && !at ? REACHED : GUESSED);
	first = find_node(graph, code.start);
	if (first)
		first->is_entry = is_function;
}

static struct mm_range window_on(uintptr_t address, struct mm_range bounds, size_t reach)
{
	return mm_range_clip((struct mm_range){ address - mm_min(address, reach), address + reach },
			     bounds);
}

/* The function around an address; if that is unknown or large, the neighbourhood. */
static struct mm_range code_around(struct mm_graph *graph, uintptr_t address, bool *is_function)
{
	struct mm_range bounds = mm_elf_code_segment(graph->elf, address);
	uintptr_t next;
	struct mm_range function = mm_elf_function(graph->elf, address, &next);

	spend(graph, LOOKUP_STEPS);
	*is_function = holds(function, address) && mm_range_len(function) <= MAX_FUNCTION;
	if (*is_function)
		return function;
	if (!holds(function, address))
		function = (struct mm_range){ function.end, next };
	return window_on(address, mm_range_clip(bounds, function), NEIGHBOURHOOD);
}

/* Searches some code for branches into the middle of the first part, and adds their functions. */
static void add_sources(struct mm_graph *graph, struct mm_range code)
{
	struct mm_range inside = { graph->parts[0].code.start + 1, graph->parts[0].code.end };

	if (mm_range_empty(code) || !spend(graph, mm_range_len(code) / BYTES_PER_STEP) ||
	    !mm_elf_read(graph->elf, code.start, graph->searched, mm_range_len(code)))
		return;
	for (uintptr_t at = code.start; at < code.end; at += mm_cpu.alignment) {
		uintptr_t target = mm_cpu_branch_target(graph->searched + (at - code.start),
							code.end - at, at);
		struct mm_range source;
		bool is_function;

		if (!holds(inside, target) || !find_node(graph, target) || part_of(graph, at))
			continue;
		source = code_around(graph, at, &is_function);
		if (holds(source, at))
			add_part(graph, source, is_function);
	}
}

/* A function and its cold part jump to each other, so the function's jumps show where that is. */
static void add_cold_parts(struct mm_graph *graph)
{
	struct mm_range searched = { 0, 0 };
	bool is_function;

	for (size_t i = 1, count = graph->node_count; i < count; i++) {
		uintptr_t target = graph->nodes[i].target;

		if (!branches(&graph->nodes[i]) || part_of(graph, target) ||
		    holds(searched, target))
			continue;
		searched = code_around(graph, target, &is_function);
		add_sources(graph, searched);
	}
}

static void add_edge(struct mm_graph *graph, struct node *from, enum edge_kind kind, index_t *list)
{
	from->next_edge[kind] = *list;
	*list = (index_t)((from - graph->nodes) * EDGE_KINDS + kind);
}

/* No direct branch leads here: it is a case of a switch, a handler, or a function in a window. */
static bool is_orphan(const struct node *node)
{
	return !node->first_edge && !node->is_nop && !node->is_entry;
}

static void link_branch(struct mm_graph *graph, struct node *node)
{
	struct node *target = find_node(graph, node->target);

	if (target && node->flow == MM_CALLS)
		target->is_entry = true;
	else if (target && branches(node))
		add_edge(graph, node, BRANCHES, &target->first_edge);
	else if (node->flow == MM_JUMPS_ANYWHERE && holds(graph->parts[0].code, node->address))
		add_edge(graph, node, BRANCHES, &graph->indirect_jumps);
}

static void link_nodes(struct mm_graph *graph)
{
	struct node *first = graph->nodes + 1, *end = graph->nodes + graph->node_count;
	bool has_orphans = false;

	graph->indirect_jumps = 0;
	for (struct node *node = first; node < end; node++)
		node->first_edge = 0;
	for (struct node *node = first; node < end; node++)
		link_branch(graph, node);
	for (struct node *node = first; node < end; node++) {
		struct node *next = find_node(graph, node->address + node->size);
		bool is_padding = node->is_nop && !node->first_edge && !node->is_entry;

		/* Nodes are in the order of decoding, so what falls into this one came before. */
		if (next && falls_through(node) && !is_padding)
			add_edge(graph, node, FALLS, &next->first_edge);
	}
	for (struct node *node = first; node < end; node++)
		has_orphans |= is_orphan(node) && holds(graph->parts[0].code, node->address);
	graph->has_cases = graph->indirect_jumps && has_orphans;
}

/* Builds the graph for the match's function, or for a window on the match. */
static void build(struct mm_graph *graph, struct mm_range section, uintptr_t match)
{
	uintptr_t next;
	struct mm_range function = mm_elf_function(graph->elf, match, &next), code = function;
	bool is_known = holds(function, match);

	graph->incomplete = false;
	graph->part_count = graph->byte_count = 0;
	graph->node_count = 1;
	graph->serves = function;
	/* With the function before: clone()'s unwind entry ends between its number and its call. */
	if (!is_known)
		code = mm_range_clip(section, (struct mm_range){ function.start, next });
	if (!is_known || mm_range_len(code) > MAX_FUNCTION) {
		graph->serves = (struct mm_range){ match, mm_min(match + WINDOW, code.end) };
		code = window_on(match + WINDOW / 2, code, WINDOW + WINDOW / 2);
	}
	graph->is_function = is_known && mm_range_len(function) <= MAX_FUNCTION;
	add_part(graph, code, code.start == function.start);
	if (!graph->part_count)
		return;
	if (graph->is_function)
		add_cold_parts(graph);
	add_sources(graph, mm_range_clip(window_on(code.start, section, NEIGHBOURHOOD),
					 (struct mm_range){ 0, code.start }));
	add_sources(graph, mm_range_clip(window_on(code.end, section, NEIGHBOURHOOD),
					 (struct mm_range){ code.end, UINTPTR_MAX }));
	link_nodes(graph);
}

static void add_number(struct mm_numbers *numbers, uint32_t value)
{
	for (size_t i = 0; i < numbers->count; i++)
		if (numbers->values[i] == value)
			return;
	if (numbers->count < MM_MAX_NUMBERS)
		numbers->values[numbers->count++] = value;
	else
		numbers->unknown = true;
}

static void want(struct mm_graph *graph, struct node *node, uint32_t registers,
		 enum certainty certainty)
{
	uint64_t mask = (uint64_t)registers << certainty;

	if (node->search != graph->search)
		node->wanted = node->traced = 0;
	node->search = graph->search;
	if (mask & ~node->wanted)
		enqueue(graph, node);
	node->wanted |= mask;
}

/* Follows a register back through the source of each edge in a list. */
static void trace_edges(struct mm_graph *graph, index_t edge, unsigned int reg,
			enum certainty certainty, struct mm_numbers *numbers)
{
	while (edge && spend(graph, 1)) {
		struct node *from = &graph->nodes[edge / EDGE_KINDS];
		struct mm_value value = mm_cpu_value(graph->bytes + from->offset, from->size, reg);

		if (value.is_constant)
			add_number(numbers, value.constant);
		else if (!value.registers && certainty == POSSIBLE)
			numbers->unknown = true;
		/* In a window, a function may start behind a call or at a jump's target. */
		if (!graph->is_function && certainty == POSSIBLE &&
		    mm_cpu.argument_registers >> reg & 1 &&
		    (from->flow == MM_CALLS || edge % EDGE_KINDS == BRANCHES))
			numbers->unknown = true;
		/* To keep suspected paths few, they follow copies only of intact arguments. */
		if (certainty == SUSPECTED)
			value.registers &= from->flow == MM_CALLS
						   ? ~mm_cpu.argument_registers
						   : mm_cpu.argument_registers | 1U << reg;
		want(graph, from, value.registers, certainty);
		edge = from->next_edge[edge % EDGE_KINDS];
	}
}

/* The callers of one function can be searched for one argument. */
static void note_entry(const struct node *node, unsigned int reg, struct mm_numbers *numbers)
{
	if (numbers->entry || !(mm_cpu.argument_registers >> reg & 1)) {
		numbers->unknown = true;
		return;
	}
	numbers->entry = node->address;
	numbers->argument = reg;
}

/* Follows a register back from the start of an instruction. */
static void trace(struct mm_graph *graph, const struct node *node, unsigned int reg,
		  enum certainty certainty, struct mm_numbers *numbers)
{
	bool is_case = is_orphan(node) && graph->has_cases && graph->is_function;
	enum certainty by_jump = is_case ? certainty : SUSPECTED;

	if (certainty == POSSIBLE && (node->is_entry || (is_orphan(node) && !is_case)))
		note_entry(node, reg, numbers);
	if (certainty == SUSPECTED && node->is_entry && mm_cpu.argument_registers >> reg & 1)
		numbers->unknown = true;
	trace_edges(graph, node->first_edge, reg, certainty, numbers);
	if (graph->has_cases && !(graph->traced_to_jumps >> (by_jump + reg) & 1)) {
		graph->traced_to_jumps |= 1UL << (by_jump + reg);
		trace_edges(graph, graph->indirect_jumps, reg, by_jump, numbers);
	}
}

static void trace_number(struct mm_graph *graph, struct node *call, unsigned int reg,
			 struct mm_numbers *numbers)
{
	graph->search++;
	graph->traced_to_jumps = 0;
	want(graph, call, 1U << reg, POSSIBLE);
	for (struct node *node; (node = dequeue(graph));) {
		uint64_t fresh = node->wanted & ~node->traced;

		node->traced |= fresh;
		for (; fresh; fresh &= fresh - 1) {
			unsigned int bit = (unsigned int)__builtin_ctzl(fresh);

			trace(graph, node, bit % SUSPECTED, bit < SUSPECTED ? POSSIBLE : SUSPECTED,
			      numbers);
		}
	}
}

/* The system call instruction that ends with the match; prefixes may come before that. */
static struct node *find_call(struct mm_graph *graph, uintptr_t match)
{
	for (size_t size = mm_cpu.syscall_size; size <= mm_cpu.longest; size++) {
		struct node *node = find_node(graph, match + mm_cpu.syscall_size - size);

		if (node && node->size == size &&
		    (node->flow == MM_SYSCALL || node->flow == MM_ODD_SYSCALL))
			return node;
	}
	return NULL;
}

/* Decodes from the hint, unless the code that the function's entry leads to covers the match. */
static struct node *find_hinted_call(struct mm_graph *graph, uintptr_t match, uintptr_t hint)
{
	if (!hint || !graph->part_count || !spend(graph, graph->node_count) ||
	    graph->coverage[offset_of(graph->parts, match)] == REACHED)
		return NULL;
	decode_from(graph, graph->parts, hint, GUESSED);
	link_nodes(graph);
	/* The hint may be wrong, and must not mislead the search for another call's numbers. */
	graph->serves.end = 0;
	return find_call(graph, match);
}

bool mm_graph_numbers(struct mm_graph *graph, struct mm_range code, uintptr_t match, uintptr_t hint,
		      struct mm_numbers *numbers)
{
	struct node *decoded, *call;

	if (!holds(graph->serves, match))
		build(graph, code, match);
	decoded = find_call(graph, match);
	call = decoded ?: find_hinted_call(graph, match, hint);
	*numbers = (struct mm_numbers){ .address = call ? call->address : match };
	if (call && call->flow == MM_SYSCALL)
		trace_number(graph, call, mm_cpu.number_register, numbers);
	numbers->unknown |= graph->incomplete || !(numbers->count || numbers->entry);
	/* A hint that gives no number was part of another instruction. */
	return decoded || numbers->count || graph->incomplete;
}

void mm_graph_argument(struct mm_graph *graph, struct mm_range code, uintptr_t address,
		       unsigned int reg, struct mm_numbers *numbers)
{
	struct node *call;

	if (holds(code, address) && !holds(graph->serves, address))
		build(graph, code, address);
	call = holds(code, address) ? find_node(graph, address) : NULL;
	if (call)
		trace_number(graph, call, reg, numbers);
	numbers->unknown |= !call || graph->incomplete;
}
