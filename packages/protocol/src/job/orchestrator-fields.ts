// The fields by which an orchestrator finds a job again, delays it and hears of its end.
export const orchestratorFields = {};
