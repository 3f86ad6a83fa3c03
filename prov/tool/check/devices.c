// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "check.h"

static void add_ports(json_t *ports, struct ibv_context *context, unsigned int count)
{
	for (unsigned int number = 1; number <= count; number++) {
		struct ibv_port_attr port = { 0 };

		if (ibv_query_port(context, (uint8_t)number, &port))
			continue;
		json_array_append_new(ports, json_pack("{s:i,s:s,s:s}", "port", number, "state",
						       ibv_port_state_str(port.state), "link",
						       port.link_layer == IBV_LINK_LAYER_ETHERNET
							       ? "Ethernet"
							       : "InfiniBand"));
	}
}

static json_t *describe(struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr = { 0 };
	int error = context ? ibv_query_device(context, &attr) : errno ?: EIO;
	json_t *ports = mm_need(json_array());

	if (!error)
		add_ports(ports, context, attr.phys_port_cnt);
	if (context)
		ibv_close_device(context);
	return json_pack("{s:o,s:o,s:s?}", "name",
			 mm_json_format("%s", ibv_get_device_name(device)), "ports", ports, "error",
			 error ? strerror(error) : NULL);
}

json_t *mm_devices(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	json_t *devices = mm_need(json_array());

	for (size_t i = 0; list && list[i]; i++)
		json_array_append_new(devices, describe(list[i]));
	if (list)
		ibv_free_device_list(list);
	return devices;
}
