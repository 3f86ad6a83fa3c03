// SPDX-License-Identifier: BSD-2-Clause
#include <infiniband/verbs.h>

#include "check.h"

static void add_port(json_t *ports, struct ibv_context *context, unsigned int number)
{
	struct ibv_port_attr port = { 0 };
	const char *link;

	if (ibv_query_port(context, (uint8_t)number, &port))
		return;
	link = port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand";
	mm_show("device", "%s port %u: %s, %s", ibv_get_device_name(context->device), number,
		ibv_port_state_str(port.state), link);
	json_array_append_new(ports, json_pack("{s:i,s:s,s:s}", "port", number, "state",
					       ibv_port_state_str(port.state), "link", link));
}

static json_t *describe(struct ibv_device *device)
{
	const char *name = ibv_get_device_name(device);
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr = { 0 };
	int error = context ? ibv_query_device(context, &attr) : errno ?: EIO;
	json_t *ports = json_array();

	if (error)
		mm_show("device", "%s cannot be opened: %s", name, strerror(error));
	for (unsigned int number = 1; !error && number <= attr.phys_port_cnt; number++)
		add_port(ports, context, number);
	if (context)
		ibv_close_device(context);
	return json_pack("{s:o,s:o,s:s?}", "name", mm_json_string(name), "ports", ports, "error",
			 error ? strerror(error) : NULL);
}

bool mm_check_devices(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	json_t *devices = json_array();
	size_t count = 0;

	while (list && list[count])
		json_array_append_new(devices, describe(list[count++]));
	if (list)
		ibv_free_device_list(list);
	if (!count)
		mm_show("devices", "none");
	mm_put("devices", devices);
	return count;
}
