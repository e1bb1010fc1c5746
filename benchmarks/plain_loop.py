"""What most Python users write: pymodbus's client and aiomqtt with their defaults, a task a line."""

import asyncio
import json
import sys
import time

import aiomqtt
from pymodbus import ModbusException
from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient


def connect(line):
    if "serial" in line:
        return AsyncModbusSerialClient(line["serial"], baudrate=line["baud"], stopbits=2)
    host, port = line["tcp"].split(":")
    return AsyncModbusTcpClient(host, port=int(port))


async def poll(mqtt, client, devices, blocks, interval_s):
    await client.connect()
    due = time.monotonic()
    while True:
        for name, unit in devices:
            try:
                values = {}
                for start, names in blocks:
                    reply = await client.read_holding_registers(start, count=len(names), device_id=unit)
                    values.update(zip(names, reply.registers, strict=True))
            except ModbusException:
                continue
            await mqtt.publish(f"plain/{name}/values", json.dumps({"time": time.time(), "values": values}))
        due = max(due + interval_s, time.monotonic())
        await asyncio.sleep(due - time.monotonic())


async def main(setup):
    blocks = [(start, [f"r{a}" for a in range(start, start + count)]) for start, count in setup["blocks"]]
    async with aiomqtt.Client("127.0.0.1", setup["port"]) as mqtt, asyncio.TaskGroup() as tasks:
        places = {}
        for line, devices in setup["lines"]:
            client = connect(line)
            places |= {name: (client, unit) for name, unit in devices}
            if setup["interval_s"] is None:
                await client.connect()
            else:
                tasks.create_task(poll(mqtt, client, devices, blocks, setup["interval_s"]))
        await mqtt.subscribe("plain/+/set", qos=1)
        async for message in mqtt.messages:
            client, unit = places[message.topic.value.split("/")[1]]
            try:
                await client.write_register(setup["target"], int(message.payload), device_id=unit)
            except ModbusException as error:
                print(error, file=sys.stderr)


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
